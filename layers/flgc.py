"""Fully learnable group convolution (Wang, Kan, Shan and Chen, CVPR 2019)."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from .replicas import replica_mean
from .versioning import Versioned

Tensor = Any

# Channels hardly ever change group unless the logits start small and move faster than the kernel.
_LOGIT_SPREAD = 0.01
# The lead that `set_groups` gives a group, before the softmax.
_CHOSEN_LEAD = 1.5
# A weight outside the groups outgrows those inside only if its gradient is steadier than this share of their noise.
_OUTSIDE_DECAY = 0.5


def equal_sizes(count: int, groups: int) -> list[int]:
    """Sizes of `groups` groups that share `count` members. The first groups take the remainder."""
    return [count // groups + (group < count % groups) for group in range(groups)]


def _balanced_one_hot(logits: Tensor) -> Tensor:
    """Fill each group in turn with the free rows that most prefer it to every later group.

    The result is the plain argmax whenever that is already balanced.
    """
    count, groups = logits.shape
    free = ops.ones((count,), logits.dtype)
    columns = []
    for group, size in enumerate(equal_sizes(count, groups)[:-1]):
        margin = logits[:, group] - ops.max(logits[:, group + 1 :], axis=1)
        rank = ops.argsort(ops.argsort(ops.where(free > 0, -margin, np.inf)))
        columns.append(ops.cast(rank < size, logits.dtype))
        free = free - columns[-1]
    return ops.stack([*columns, free], axis=1)


@ops.custom_gradient
def _masked_for_learning(kernel: Tensor, mask: Tensor) -> tuple[Tensor, Any]:
    """`kernel * mask`, with gradients under which the groups settle on the weights that the loss needs most.

    The true gradient of the mask is near zero for a trained weight, so it sees no cost in dropping
    one, and channels swap trained weights for untrained ones without end. Here the weights outside
    the groups learn too, against a decay, and the mask is drawn to the largest weights.
    """

    def gradients(*args: Tensor, upstream: Tensor = None) -> tuple[Tensor, Tensor]:
        gradient = ops.cast(args[0] if upstream is None else upstream, "float32")
        weights, inside = ops.cast(kernel, "float32"), ops.cast(mask, "float32")
        # The replicas' gradients are added later, and lengths do not add.
        whole = replica_mean(gradient)
        pull, size = (ops.sum(ops.square(value) * inside, axis=(0, 1, 2)) for value in (whole, weights))
        stiffness = ops.sqrt(pull / (size + 1e-12))
        for_kernel = gradient + (1 - inside) * _OUTSIDE_DECAY * stiffness * weights
        for_mask = -stiffness * ops.sum(ops.square(weights), axis=(0, 1))
        return ops.cast(for_kernel, kernel.dtype), ops.cast(for_mask, mask.dtype)

    return kernel * mask, gradients


@keras.saving.register_keras_serializable("zoo")
class FLGC(Versioned, keras.layers.Conv2D):
    """A 2-D convolution that learns which input channels and filters form each group.

    A filter sees only the channels of its own group. The layer trains as a masked dense
    convolution; `zoo.export` turns it into a real grouped one.

    >>> layer = FLGC(32, 1, groups=4)
    >>> layer(np.zeros((1, 8, 8, 16), "float32")).shape[-1]
    32
    >>> channel_groups, filter_groups = layer.get_groups()

    Args:
        filters, kernel_size: as in `keras.layers.Conv2D`, whose other arguments also apply.
        groups: any number up to the smaller of the channel and filter counts.
        equal_groups: keep group sizes within one of each other, which is what runs fast.
            `False` gives the paper's free sizes.
        learn_groups: `False` fixes the groups while the kernel goes on learning. It is also an
            attribute; compile the model again after changing it.
        group_rate: how much faster than the kernel the logits move.
    """

    def __init__(
        self,
        filters: int,
        kernel_size: int | Sequence[int] = 1,
        *,
        groups: int = 4,
        equal_groups: bool = True,
        learn_groups: bool = True,
        group_rate: float = 3.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(filters, kernel_size, **kwargs)
        if not 1 <= groups <= filters:
            raise ValueError(f"Expected 1 <= groups <= filters. Received groups={groups}, filters={filters}.")
        if self.data_format != "channels_last":
            raise ValueError(f"Expected data_format='channels_last'. Received {self.data_format!r}.")
        if group_rate <= 0:
            raise ValueError(f"Expected a positive group_rate. Received {group_rate}.")
        self.group_count = groups
        self.equal_groups = equal_groups
        self.group_rate = group_rate
        self._learn_groups = learn_groups

    def build(self, input_shape: Sequence[int]) -> None:
        super().build(input_shape)
        if input_shape[-1] < self.group_count:
            raise ValueError(
                f"Expected at least {self.group_count} input channels, one for each group. "
                f"Received an input of shape {tuple(input_shape)}."
            )
        self.channel_logits, self.filter_logits = (
            self.add_weight(
                name=name,
                shape=(count, self.group_count),
                initializer=keras.initializers.RandomNormal(stddev=_LOGIT_SPREAD),
                autocast=False,
            )
            for name, count in (("channel_logits", input_shape[-1]), ("filter_logits", self.filters))
        )
        self._update_logits_trainable()

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        learning = bool(training) and self.trainable and self.learn_groups
        channels, filters = (self._members(logits) for logits in (self.channel_logits, self.filter_logits))
        mask = ops.cast(ops.matmul(channels, ops.transpose(filters)), self.compute_dtype)
        kernel = ops.copy(self.kernel)  # a custom gradient takes tensors, not variables
        outputs = self.convolution_op(inputs, _masked_for_learning(kernel, mask) if learning else kernel * mask)
        return self.activation(outputs + self.bias if self.use_bias else outputs)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "groups": self.group_count,
            "equal_groups": self.equal_groups,
            "learn_groups": self.learn_groups,
            "group_rate": self.group_rate,
        }

    # Conv2D's own versions of these two know only of the kernel and the bias.
    save_own_variables = keras.layers.Layer.save_own_variables
    load_own_variables = keras.layers.Layer.load_own_variables

    def get_groups(self) -> tuple[np.ndarray, np.ndarray]:
        """The group of each input channel, and of each filter."""
        channels, filters = (
            ops.convert_to_numpy(self._one_hot(logits)).argmax(axis=1)
            for logits in (self.channel_logits, self.filter_logits)
        )
        return channels, filters

    def set_groups(self, channel_groups: Sequence[int] | np.ndarray, filter_groups: Sequence[int] | np.ndarray) -> None:
        """Put each input channel and each filter in the group given for it."""
        tables = [
            (self.channel_logits, np.asarray(channel_groups)),
            (self.filter_logits, np.asarray(filter_groups)),
        ]
        for logits, members in tables:
            count = logits.shape[0]
            if members.shape != (count,) or not np.isin(members, range(self.group_count)).all():
                raise ValueError(f"Expected {count} group numbers below {self.group_count}. Received {members}.")
            sizes, wanted = (
                np.bincount(members, minlength=self.group_count),
                equal_sizes(count, self.group_count),
            )
            if self.equal_groups and sizes.tolist() != wanted:
                raise ValueError(f"Expected groups of sizes {wanted}, or equal_groups=False. Received {sizes}.")
        for logits, members in tables:
            logits.assign(np.eye(self.group_count)[members] * _CHOSEN_LEAD / self.group_rate)

    def get_mask(self) -> np.ndarray:
        """A (channels, filters) table that is true where the filter sees the channel."""
        channels, filters = self.get_groups()
        return channels[:, None] == filters

    @property
    def learn_groups(self) -> bool:
        return self._learn_groups

    @learn_groups.setter
    def learn_groups(self, value: bool) -> None:
        self._learn_groups = value
        self._update_logits_trainable()

    @property
    def trainable(self) -> bool:
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        keras.layers.Layer.trainable.fset(self, value)
        self._update_logits_trainable()

    def _update_logits_trainable(self) -> None:
        if hasattr(self, "filter_logits"):
            self.channel_logits.trainable = self.filter_logits.trainable = self.trainable and self.learn_groups

    def _one_hot(self, logits: Tensor) -> Tensor:
        logits = ops.stop_gradient(ops.convert_to_tensor(logits))
        if self.equal_groups:
            return _balanced_one_hot(logits)
        return ops.one_hot(ops.argmax(logits, axis=1), self.group_count, dtype=logits.dtype)

    def _members(self, logits: Tensor) -> Tensor:
        """One-hot rows whose gradient passes straight through to the softmax."""
        if not (self.trainable and self.learn_groups):
            return self._one_hot(logits)
        soft = ops.softmax(logits * self.group_rate, axis=1)
        return self._one_hot(logits) + (soft - ops.stop_gradient(soft))
