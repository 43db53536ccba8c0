"""The base of data that crosses a process or a file."""

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """Frozen, and validated on arrival: an unknown field is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, ser_json_inf_nan="constants")
