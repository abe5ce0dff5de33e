from governance.actions.entry import Entry, Receipt, action
from governance.actions.gate import Grant
from governance.models import Binding, Task
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import Role


@action(Role.SUPERVISOR)
def confirm(entry: Entry, *, task_id: str, digest: str) -> Receipt:
    if not entry.caller.is_person:
        raise Refusal(
            Code.UNAUTHORIZED_PRINCIPAL, "Only a person in the browser can confirm a permission. No token can."
        )
    task = Task.objects.require(task_id)
    supervisor, grant = entry.acting(Role.SUPERVISOR, task.territory), Grant.of(task)
    if not (grant.holder and grant.awaits_confirmation):
        raise Refusal(Code.ILLEGAL_TASK_STATE, "The task's permission needs no confirmation.")
    if digest != grant.digest:
        raise Refusal(Code.STALE_CONFIRMATION, "The task has changed since it was shown. Read it again.")
    event = entry.log(EventType.PERMISSION_CONFIRMED, supervisor, grant.holder, permission=grant.level, digest=digest)
    Task.objects.amend(grant.holder, event, confirmed=digest)
    root = task.root
    if root.schedule and root.hitch and not root.awaits_dependencies:
        Task.objects.amend(root, entry.log(EventType.TASK_UPDATED, supervisor, root, changed=["hitch"]), hitch=None)
    return Receipt(f"{grant.level} is confirmed for the task as it is now.", task)


def rearm_after_rework(entry: Entry, task: Task, supervisor: Binding) -> None:
    """A reason goes into the next prompt, so an agent's token must not be able to steer a confirmed task with it."""
    grant, caller = Grant.of(Task.objects.require(task.lead_id) if task.lead_id else task), entry.caller
    if grant.holder and grant.holder.confirmed and not caller.is_trusted:
        Task.objects.amend(
            grant.holder, entry.log(EventType.PERMISSION_REARMED, supervisor, grant.holder), confirmed=None
        )
