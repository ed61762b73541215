"""The sizes and training settings of a warning model, and the named sets of them."""

from collections.abc import Mapping
from math import prod
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from marchland.scenarios.settings import Settings, validated
from marchland.simulation.errors import unknown

MAX_WEIGHTS = 50_000_000


class Design(Settings):
    """A network and its training. The defaults scored best on origins before 2018."""

    lookback: int = Field(48, ge=4, le=260)
    """Weeks that the network reads."""
    horizon: int = Field(12, ge=1, le=52)
    """Weeks that it forecasts."""
    head: Literal["mixture", "negative_binomial", "gaussian"] = "mixture"
    """The predictive distribution. All but ``mixture`` use the paper's min-max scaling."""
    attention: bool = True
    """False leaves the linear skip alone."""
    patch: int = Field(4, ge=1)
    """Weeks in one token."""
    projection_width: int = Field(12, ge=1, le=256)
    """Width to which a token's features are projected."""
    heads: int = Field(2, ge=1, le=16)
    """Attention heads."""
    head_size: int = Field(8, ge=1, le=128)
    """Width of each head."""
    encoder_width: int = Field(16, ge=1, le=1024)
    """Width of the encoder's feed-forward layer."""
    decoder_width: int = Field(16, ge=1, le=1024)
    """Width of the temporal decoder."""
    activation: Literal["silu", "relu"] = "silu"
    """Of the encoder and decoder. A smooth one needs fewer steps of integrated gradients."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """Share of the encoder's values dropped in training."""
    networks: int = Field(3, ge=1, le=20)
    """Networks trained from different seeds, whose forecasts are pooled."""
    validation: int = Field(24, ge=1, le=520)
    """The last weeks, which decide when training stops and are not trained on."""
    batch: int = Field(128, ge=1, le=4096)
    """Windows in one step."""
    rounds: int = Field(12, ge=0, le=1000)
    """The most rounds of 50 steps. 0 leaves the network untrained."""
    patience: int = Field(4, ge=1)
    """Rounds without a better validation loss after which training stops."""
    learning_rate: float = Field(0.01, gt=0, le=1)
    """Adam's step size, which falls to zero over the second half of the rounds."""
    weight_decay: float = Field(0.5, ge=0, le=10)
    """Pull of the transformer's weights towards zero, and so of the model towards its skip."""
    averaging: float = Field(0.98, ge=0, lt=1)
    """Memory of the running average of the weights, which is what is validated and kept."""
    focus: float = Field(0.5, ge=0, le=1)
    """A window is trained on in proportion to its typical weekly deaths to this power."""
    half_life: float | None = Field(520, ge=1)
    """Age in weeks at which a window is trained on half as often."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.lookback % self.patch:
            raise ValueError(f"lookback must be a multiple of patch, which is {self.patch}.")
        if min(self.validation, self.lookback) < self.horizon:
            raise ValueError(f"lookback and validation must be at least horizon, {self.horizon}.")
        if prod(self.tokens) * self.horizon * self.decoder_width * self.networks > MAX_WEIGHTS:
            raise ValueError(f"The model would have over {MAX_WEIGHTS:,} weights. Narrow it.")
        return self

    @property
    def tokens(self) -> tuple[int, int]:
        """The number of tokens in the encoder, and their width."""
        return self.lookback // self.patch, self.projection_width + self.patch

    @property
    def weeks_needed(self) -> int:
        """The shortest history that gives a training window."""
        return self.lookback + self.horizon + self.validation

    def skip_alone(self) -> Self:
        """The same model without its transformer, at a step size that suits so few weights."""
        return self.model_copy(update={"attention": False, "networks": 1, "learning_rate": 0.01})


_PAPER = {
    "head": "negative_binomial",
    "patch": 1,
    "projection_width": 16,
    "heads": 3,
    "head_size": 16,
    "decoder_width": 256,
    "activation": "relu",
    "networks": 1,
    "rounds": 30,
    "patience": 5,
    "learning_rate": 0.001,
    "weight_decay": 0.0,
    "averaging": 0.0,
    "focus": 0.0,
    "half_life": None,
}
PRESETS: dict[str, dict[str, Any]] = {"default": {}, "paper": _PAPER}


def design_of(preset: str = "default", settings: Mapping[str, Any] | None = None) -> Design:
    """A preset, with some of its settings changed."""
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    return validated(Design, {**PRESETS[preset], **(settings or {})})
