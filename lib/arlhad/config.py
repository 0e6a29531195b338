"""The parameters, checked once. `docs/parameters.md` explains each."""

import os
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from arlhad.errors import InputError, unknown

Cleaning = Literal["none", "ramponi", "stormfront", "reddit", "hatebert"]


def _listed(value: Any) -> Any:
    """`-p` passes no lists, so "a,b" stands for one."""
    values = [part for part in value.split(",") if part.strip()] if isinstance(value, str) else value
    return [str(v).strip() for v in (values if isinstance(values, list | tuple | set) else [values])]


Names = Annotated[list[str], BeforeValidator(_listed)]
Count = Annotated[int, Field(ge=1)]
Rate = Annotated[float, Field(gt=0, lt=1)]


class Parameters(BaseModel):
    """What fine-tuning and retraining share."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, str_min_length=1)

    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    seed: int = Field(default=0, ge=0, lt=2**32)
    epochs: Count = 3
    max_length: int = Field(default=128, ge=3, le=8192)
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    text_column: str | None = None
    encoding: str = "utf-8"
    quoted: bool = True
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    output_dir: str = "outputs/runs"

    @field_validator("*", mode="before")
    @classmethod
    def _paths_as_text(cls, value: Any) -> Any:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        return os.path.expanduser(value) if isinstance(value, str) and value.startswith("~/") else value

    @classmethod
    def check(cls, values: Mapping[str, Any]) -> Self:
        """Like the constructor, but a wrong value is an `InputError` that names it."""
        for name in values:
            if name not in cls.model_fields:
                raise unknown("parameter", name, cls.model_fields)
        try:
            return cls(**values)
        except ValidationError as error:
            raise InputError(describe(error)) from None


class Settings(Parameters):
    """One fine-tuning run. A method's own options are fields of the method."""

    dataset: str = "stormfront"
    method: str = "rw"
    learning_rate: Rate | None = None
    batch_size: Count = 64
    micro_batch: Count | None = None
    schedule: Literal["constant", "linear"] = "constant"
    select: Literal["best", "last"] = "best"
    patience: Count | None = None
    frozen_layers: Annotated[int, Field(ge=0)] | None = None
    train_on_validation: bool = False
    threshold: Rate = 0.5

    label_column: str | None = None
    positive: Names | None = None
    negative: Names | None = None
    ignore: Names | None = None
    id_column: str | None = None
    split_column: str | None = None
    split_by: str | None = None
    folds: Annotated[int, Field(ge=3, le=100)] | None = None
    fold: int = Field(default=0, ge=0)
    cleaning: Cleaning | None = None

    words: str | None = None
    group_column: str | None = None
    evaluate_on: Names = []
    save_model: bool = True

    def model_post_init(self, _: Any) -> None:
        if self.fold >= (self.folds or 1):
            raise ValueError(f"fold {self.fold} needs folds above {self.fold}: folds are counted from 0")
        if self.train_on_validation and self.select == "best":
            raise ValueError("train_on_validation leaves nothing to choose an epoch on: set select to 'last'")
        if self.patience and self.select == "last":
            raise ValueError("patience stops after the best epoch: set select to 'best'")


class RetrainSettings(Parameters):
    """One masked-LM retraining. The defaults are those of transformers' masked-LM example."""

    model: str = "google/bert_uncased_L-2_H-128_A-2"
    texts: str = "banned-reddit"
    max_length: int = Field(default=512, ge=3, le=8192)
    learning_rate: Rate = 5e-5
    batch_size: Count = 8
    max_steps: Count | None = None
    mask_probability: Rate = 0.15
    held_out: Rate = 0.05
    checkpoint_every: Count = 500
    dumps: str | None = None
    communities: str | None = None
    until: date = date(2017, 3, 31)

    def model_post_init(self, _: Any) -> None:
        if self.dumps and self.texts == "banned-reddit":
            raise ValueError("with dumps, set texts to the folder that RAL-E is to be built in")


def describe(error: ValidationError) -> str:
    """Pydantic's complaints as sentences that name the parameter and the value."""
    return " ".join(
        f"{'.'.join(map(str, e['loc']))}: {e['msg']}"
        + ("." if e["type"] == "missing" else f", not {e['input']!r}.")
        if e["loc"]
        else f"{e['msg'].removeprefix('Value error, ')}."
        for e in error.errors()
    )
