"""The wire formats of four model APIs."""

import json

TOKENS_IN, TOKENS_OUT = 100, 20


class Anthropic:
    @staticmethod
    def tools(body):
        return {t["name"]: t.get("input_schema", {}) for t in body.get("tools", [])}

    @staticmethod
    def results(body):
        blocks = [b for m in body["messages"] if isinstance(m["content"], list) for b in m["content"]]
        return [b.get("content") for b in blocks if b["type"] == "tool_result"]

    @staticmethod
    def render(reply, body):
        if reply.tool:
            block = {"type": "tool_use", "id": f"toolu_{reply.id}", "name": reply.tool, "input": reply.args}
            start = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.args)}
        else:
            block = {"type": "text", "text": reply.text}
            start = {**block, "text": ""}
            delta = {"type": "text_delta", "text": reply.text}
        stop = "tool_use" if reply.tool else "end_turn"
        usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
        whole = {
            "id": f"msg_{reply.id}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": [block],
            "stop_reason": stop,
            "usage": usage,
        }
        return whole, [
            {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": start},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
            {"type": "message_stop"},
        ]


class Responses:
    @staticmethod
    def tools(body):
        """Tools inside a namespace (Codex's MCP tools) are named "namespace/tool" here."""
        offered = list(body.get("tools", []))
        for item in body["input"]:
            if isinstance(item, dict):
                offered += item.get("tools", [])
        found = {}
        for tool in offered:
            if tool["type"] == "namespace":
                found |= {f"{tool['name']}/{t['name']}": t.get("parameters", {}) for t in tool["tools"]}
            else:
                found[tool.get("name", tool["type"])] = tool.get("parameters", {})
        return found

    @staticmethod
    def results(body):
        return [i.get("output") for i in body["input"] if isinstance(i, dict) and i.get("type", "").endswith("_output")]

    @staticmethod
    def render(reply, body):
        if reply.tool:
            item = {
                "type": "function_call",
                "id": f"fc_{reply.id}",
                "call_id": f"call_{reply.id}",
                "name": reply.tool,
                "arguments": json.dumps(reply.args),
            }
            if reply.namespace:
                item["namespace"] = reply.namespace
            deltas = []
        else:
            item = {
                "type": "message",
                "id": f"msg_{reply.id}",
                "role": "assistant",
                "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
            }
            deltas = [
                {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
                {
                    "type": "response.output_text.delta",
                    "item_id": item["id"],
                    "output_index": 0,
                    "content_index": 0,
                    "delta": reply.text,
                },
            ]
        whole = {
            "id": f"resp_{reply.id}",
            "object": "response",
            "model": body["model"],
            "status": "completed",
            "output": [item],
            "usage": {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT, "total_tokens": TOKENS_IN + TOKENS_OUT},
        }
        return whole, [
            {"type": "response.created", "response": {"id": whole["id"]}},
            *deltas,
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": whole},
        ]


class Chat:
    @staticmethod
    def tools(body):
        return {t["function"]["name"]: t["function"].get("parameters", {}) for t in body.get("tools") or []}

    @staticmethod
    def results(body):
        return [m.get("content") for m in body["messages"] if m["role"] == "tool"]

    @staticmethod
    def render(reply, body):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.tool:
            function = {"name": reply.tool, "arguments": json.dumps(reply.args)}
            message["tool_calls"] = [{"index": 0, "id": f"call_{reply.id}", "type": "function", "function": function}]
        stop = "tool_calls" if reply.tool else "stop"
        usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT, "total_tokens": TOKENS_IN + TOKENS_OUT}
        head = {"id": f"chatcmpl-{reply.id}", "created": 1, "model": body["model"], "object": "chat.completion.chunk"}
        whole = {
            **head,
            "object": "chat.completion",
            "usage": usage,
            "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        }
        return whole, [
            {**head, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
            {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": usage},
            "[DONE]",
        ]


class Gemini:
    @staticmethod
    def tools(body):
        declared = [d for t in body.get("tools", []) for d in t.get("functionDeclarations", [])]
        return {d["name"]: d.get("parametersJsonSchema") or d.get("parameters", {}) for d in declared}

    @staticmethod
    def results(body):
        return [
            p["functionResponse"]["response"] for c in body["contents"] for p in c["parts"] if "functionResponse" in p
        ]

    @staticmethod
    def render(reply, body):
        part = {"functionCall": {"name": reply.tool, "args": reply.args}} if reply.tool else {"text": reply.text}
        whole = {
            "candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": TOKENS_IN,
                "candidatesTokenCount": TOKENS_OUT,
                "totalTokenCount": TOKENS_IN + TOKENS_OUT,
            },
        }
        return whole, [whole]


def dialect_for(path):
    route = path.split("?")[0].lower()
    endings = {"/messages": Anthropic, "/responses": Responses, "/chat/completions": Chat, "generatecontent": Gemini}
    return next((dialect for ending, dialect in endings.items() if route.endswith(ending)), None)
