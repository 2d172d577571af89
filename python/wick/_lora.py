"""Fine-tuning with LoRA."""

import os
from collections.abc import Iterable

from wick import _core
from wick._core import LanguageModel, Tensor
from wick.nn import Module
from wick.nn._parameter import shared_parameter

__all__ = ["LoraModel"]


class LoraModel(Module):
    """A frozen model with a LoRA adapter, whose float32 factors are the module's parameters."""

    def __init__(
        self,
        base: LanguageModel,
        *,
        rank: int = 8,
        alpha: float | None = None,
        targets: str | Iterable[str] = (),
        dropout: float = 0.0,
        rslora: bool = False,
    ) -> None:
        """The new adapter changes nothing until it is trained.

        Its product is scaled by `alpha / rank`, or with `rslora` by `alpha / sqrt(rank)`. Unless
        given, `alpha` is twice the rank. `targets` are how the names of projections end, such as
        "q_proj", and by default all but "lm_head".
        """
        super().__init__()
        names = [targets] if isinstance(targets, str) else list(targets)
        self._adopt(_core._LoraModel(base, rank, alpha, names, dropout, rslora))

    @classmethod
    def load(
        cls, base: LanguageModel, adapter: str | os.PathLike[str], *, revision: str = "main"
    ) -> "LoraModel":
        """With an adapter in PEFT's format, from a folder or a hub id. It starts out in `eval`."""
        model = cls.__new__(cls)
        model._adopt(_core._LoraModel.load(base, adapter, revision))
        return model.eval()

    def _adopt(self, model: _core._LoraModel) -> None:
        self._model = model
        for path, tensor in model.named_parameters():
            *parents, name = path.split(".")
            owner: Module = self
            for parent in parents:
                if parent not in owner._modules:
                    owner.add_module(parent, Module())
                owner = owner._modules[parent]
            owner.register_parameter(name, shared_parameter(tensor))

    def __deepcopy__(self, memo: object) -> "LoraModel":
        raise TypeError("a LoraModel cannot be copied; keep clones of its state_dict")

    @property
    def base(self) -> LanguageModel:
        return self._model.base

    def forward(self, ids: Tensor) -> Tensor:
        """From [batch, tokens] ids to float32 logits."""
        return self._model.forward(ids, self.training)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the adapter in PEFT's format."""
        self._model.save(folder)

    def merged(self) -> LanguageModel:
        """Another model, with the adapter's present values added to the weights."""
        return self._model.merged()
