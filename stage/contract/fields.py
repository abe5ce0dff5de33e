"""Strict fields for what callers send. DRF's own would read 1 as "1" and "no" as false."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, cast

from rest_framework import serializers
from rest_framework.fields import empty

from governance.rules.errors import Code, Refusal
from governance.rules.text import NAME_LIMIT, TEXT_LIMIT, excerpt, flaw, json_flaw

MISSING = {"required": "is required", "null": "must not be null", "blank": "must not be blank"}
LARGEST = 2**31 - 1


class Text(serializers.CharField):
    """Trimmed. If it may be left out, blank means null."""

    def __init__(self, limit: int = TEXT_LIMIT, *, required: bool = False, nullable: bool = True) -> None:
        optional = nullable and not required
        super().__init__(
            required=required, allow_null=optional, allow_blank=optional, max_length=limit, error_messages=MISSING
        )

    def run_validation(self, data: Any = empty) -> Any:
        is_empty, data = self.validate_empty_values(data)
        if is_empty:
            return data
        if problem := flaw(data.strip() if isinstance(data, str) else data, self.max_length or TEXT_LIMIT):
            raise serializers.ValidationError(problem)
        if not data.strip() and not self.allow_blank:
            self.fail("blank")
        return data.strip() or None


class Name(Text):
    def __init__(self, *, required: bool = False, nullable: bool = True) -> None:
        super().__init__(NAME_LIMIT, required=required, nullable=nullable)


class Argument(Text):
    """Exactly as given, since a space may matter to a program."""

    def run_validation(self, data: Any = empty) -> Any:
        if data is empty:
            return super().run_validation(data)
        if problem := flaw(data, self.max_length or TEXT_LIMIT):
            raise serializers.ValidationError(problem)
        return data


class Word(serializers.ChoiceField):
    """One of a few words, in any letter case."""

    def __init__(self, words: type[StrEnum] | list[str], *, required: bool = False, code: Code = Code.INVALID_INPUT):
        super().__init__(list(words), required=required, allow_null=not required, error_messages=MISSING)
        self._words, self._code = {word.lower(): word for word in words}, code

    def run_validation(self, data: Any = empty) -> Any:
        word = data.strip().lower() if isinstance(data, str) else None
        if word in self._words:
            return self._words[word]
        if not self.required and (data is empty or data is None or word == ""):
            return super().run_validation(None if word == "" else data)
        raise serializers.ValidationError(f"must be one of {', '.join(self._words.values())}", self._code)


class Whole(serializers.IntegerField):
    def __init__(self, least: int = 1, most: int = LARGEST) -> None:
        super().__init__(required=False, allow_null=True, min_value=least, max_value=most)

    def to_internal_value(self, data: Any) -> int:
        if type(data) is not int:
            raise serializers.ValidationError("must be a whole number")
        return data


class Amount(serializers.FloatField):
    def __init__(self) -> None:
        super().__init__(required=False, allow_null=True, min_value=1e-6, max_value=1e15)

    def to_internal_value(self, data: Any) -> float:
        if type(data) not in (int, float) or data != data:  # a form can spell NaN
            raise serializers.ValidationError("must be a number")
        return cast(float, data)


class Switch(serializers.BooleanField):
    def __init__(self, *, required: bool = False) -> None:
        super().__init__(required=required, error_messages=MISSING)

    def to_internal_value(self, data: Any) -> bool:
        if not isinstance(data, bool):
            raise serializers.ValidationError("must be true or false")
        return data


class Moment(serializers.DateTimeField):
    def __init__(self) -> None:
        super().__init__(required=False, default_timezone=UTC)

    def to_internal_value(self, value: Any) -> datetime:
        # In a query, the plus sign of an offset arrives as a space.
        moment = super().to_internal_value(re.sub(r"(?<=:\d\d) (?=\d\d:?\d\d$)|(?<=\.\d{3}) ", "+", value))
        if not 1900 <= moment.year <= 4000:
            raise serializers.ValidationError("must be between the years 1900 and 4000")
        return moment


class Json(serializers.DictField):
    def __init__(self) -> None:
        super().__init__(required=False, allow_null=True)

    def to_internal_value(self, data: Any) -> dict[str, Any]:
        if problem := json_flaw(data):
            raise serializers.ValidationError(problem)
        return dict(data)


class Many(serializers.ListField):
    """If it may be left out, null means empty."""

    def __init__(self, child: Any, most: int = 1000, *, required: bool = False) -> None:
        messages = MISSING | {"not_a_list": "must be a list", "empty": "must not be empty"}
        super().__init__(child=child, required=required, allow_empty=not required, error_messages=messages)
        self._most = most

    def run_validation(self, data: Any = empty) -> Any:
        if isinstance(data, list) and len(data) > self._most:
            raise serializers.ValidationError(f"must hold at most {self._most:,} items")
        return super().run_validation([] if data is None else data)


class Fields(serializers.Serializer[Any]):
    """A misspelt or unsupported field is refused, so that nobody believes that it took effect."""

    tolerated: frozenset[str] = frozenset()

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, Mapping):
            raise serializers.ValidationError("must be an object")
        if unknown := data.keys() - self.fields.keys() - self.tolerated:
            known = ", ".join(self.fields)
            raise serializers.ValidationError({excerpt(min(unknown), 100): f"is not a field here. Those are: {known}"})
        return super().to_internal_value(data)

    def read(self, data: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return dict(self.run_validation(data))
        except serializers.ValidationError as error:
            problems = list(_problems(error.detail))[:5]
            code = next((Code(text.code) for _, text in problems if text.code in list(Code)), Code.INVALID_INPUT)
            raise Refusal(code, " ".join(f"{at}: {text.rstrip('.')}." for at, text in problems)) from None


class Group(Fields):
    """Settings that are replaced as one. Null means none, and only those that are set are kept."""

    def __init__(self) -> None:
        super().__init__(required=False)

    def run_validation(self, data: Any = empty) -> Any:
        read = super().run_validation({} if data is None else data)
        return {name: value for name, value in read.items() if value not in (None, [])}


class Named(Group):
    """Its name alone may stand for it."""

    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value({"name": data} if isinstance(data, str) else data)


def _problems(detail: Any, at: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(detail, dict):
        for key, inner in detail.items():
            yield from _problems(inner, at if key == "non_field_errors" else f"{at}.{key}".lstrip("."))
    elif isinstance(detail, list):
        for inner in detail:
            yield from _problems(inner, at)
    else:
        yield at or "body", detail
