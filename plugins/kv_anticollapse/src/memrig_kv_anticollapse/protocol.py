"""GOAL_6's set-up, and the description of this mechanism that goes into that protocol's files."""

from memrig_kv_anticollapse.settings import KvSettings

GOAL6 = {
    "model": "Qwen/Qwen3-0.6B",
    "revision": "c1899de289a04d12100db370d81485cdf75e47ca",
    "dtype": "float32",
    "bfloat16_training": False,
    "attention": "eager",
    "seed": 1337,
    "protocol": True,
    "checkpoints": [2, 4, 6, 12],
    "out": "results/experiment_006",
    "settings": {"layer": 18, "epochs": 30, "reasoning_tokens": 1024},
}


def default_layer(depth: int) -> int:
    """18, or two thirds of the way up: a reading needs a layer above it to reach later tokens."""
    return 18 if depth > 19 else max(2 * depth // 3 - 1, 0)


def notes(settings: KvSettings) -> dict[str, list[str]]:
    """Paragraphs of plain text."""
    source = "centred and whitened, then normalised" if settings.whiten else "normalised"
    return {
        "architecture": [
            f"One module of {settings.slots} slots, with keys of {settings.key_size} and values "
            f"of {settings.value_size}, is read at every token after layer {settings.layer}, "
            "counted from 0.",
            f"The residual stream there is {source}, and mapped to a query. A softmax over its "
            f"{settings.similarity} similarity to each key weighs the values. A linear readout "
            "maps their sum back, and it is added to the stream under the gate.",
        ],
        "recipe": [
            f"Scores are divided by a temperature that goes from {settings.initial_temperature} "
            f"to {settings.final_temperature}, geometrically with each step.",
            f"The loss is the reply's cross-entropy plus {settings.spread_weight} times max(0, "
            f"log {settings.spread_slots} - H), where H is the entropy of the batch's mean address "
            "at the last prompt token. No single query is held to any spread.",
            f"The readout starts with a standard deviation of {settings.readout_std}, the keys "
            f"with {settings.key_std} and the values with {settings.value_std}.",
            "A whitening of the query's input is fitted once, before training, to the training "
            "prompts' states."
            if settings.whiten
            else "The query's input is not whitened.",
            "The collapsed reference, goal5, has no whitening, no penalty, dot-product scores at "
            "a temperature of 1, keys and values of 0.02, and a zero readout. Sizes, data and "
            "optimiser are the same. No slot label, name hash or extra example is used.",
        ],
    }
