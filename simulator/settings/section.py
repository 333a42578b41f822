"""What every group of settings has in common."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from ..support.errors import InputError
from ..support.plugins import anchored, is_class_reference, reference_to


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [n.strip() for n in str(value).split(",")]


def _as_reference(value: Any) -> str:
    if callable(value):
        return reference_to(value)
    if not is_class_reference(str(value)):
        raise ValueError("give file.py:Name or, from Python, the class or function itself")
    return anchored(str(value))


# Takes a list, or one text with commas.
WITH_COMMAS = BeforeValidator(_as_list)
Names = Annotated[list[str], WITH_COMMAS]
# A user's class or function, as text that `plugins` can load.
Code = Annotated[str, BeforeValidator(_as_reference)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


SectionType = TypeVar("SectionType", bound=BaseModel)


def validate(model: type[SectionType], values: dict[str, Any], prefix: str = "") -> SectionType:
    """Build a section, or name the first wrong key and what it takes."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        path = [part for part in problem["loc"] if isinstance(part, str)]
        key = prefix + ".".join(path)
        if problem["type"] == "extra_forbidden":
            for name in model.model_fields:
                if name != path[0] and path[-1] in _keys_beside(model, [name, ""]):
                    raise InputError(f"There is no setting {key}. Try {name}.{path[-1]}.") from None
            known = ", ".join(_keys_beside(model, path)) or "none"
            raise InputError(f"There is no setting {key}. The keys here are: {known}.") from None
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if not path:
            raise InputError(f"{reason}.") from None
        given = repr(problem["input"])[:80]
        raise InputError(f"{key} cannot be {given}: {reason[0].lower()}{reason[1:]}.") from None


def _keys_beside(model: Any, path: list[str]) -> list[str]:
    for part in path[:-1]:
        model = model.model_fields[part].annotation
    return sorted(getattr(model, "model_fields", ()))
