"""Why the Hugging Face hub did not give a model or a data set."""

from __future__ import annotations

from llm_triage.core.files import is_disk_full
from llm_triage.errors import InputError, ResourceError, TriageError


def status_of(error: BaseException | None) -> int | None:
    """The HTTP status behind an error. huggingface_hub words most as a lost connection."""
    if error is None:
        return None
    status = getattr(getattr(error, "response", None), "status_code", None)
    return status or status_of(error.__cause__)


def refusal(error: Exception, subject: object, local_way: str) -> TriageError | None:
    """The causes that are alike for every repository. `local_way` tells how to do without."""
    from huggingface_hub.errors import GatedRepoError

    if is_disk_full(error):
        return ResourceError("the disk is full. Free some space, or set HF_HOME", subject)
    if isinstance(error, PermissionError):
        message = "cannot write to the hub cache. Set HF_HOME to a folder of yours"
        return InputError(message, subject)
    status = status_of(error) or 0
    access = (
        "ask for access on its page at huggingface.co, then run `hf auth login` or set HF_TOKEN"
    )
    if any(isinstance(cause, GatedRepoError) for cause in (error, error.__cause__)):
        return InputError(f"it is gated: {access}. {local_way}", subject, reason="gated")
    if status == 403:
        message = (
            "the hub refused your token (403). A fine-grained token needs the permission to read "
            f"gated repositories. If you have no access yet, {access}"
        )
        return InputError(f"{message}. {local_way}", subject, reason="gated")
    if status == 429:
        message = (
            "the hub has had too many requests from you (429: rate limit). Wait a few minutes, "
            "or run `hf auth login` for a higher limit"
        )
        return InputError(f"{message}. {local_way}", subject, reason="hub-failed")
    if status >= 500:
        message = f"the hub has a fault of its own ({status}). Try again later"
        return InputError(f"{message}. {local_way}", subject, reason="hub-failed")
    return None
