"""The base of data that crosses a process or a file."""

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """Frozen, and validated on arrival: an unknown field is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, ser_json_inf_nan="constants")


class Carrier(Model):
    """Holds files, which travel as base64."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
