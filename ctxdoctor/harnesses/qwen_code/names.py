"""The limits that Qwen Code 0.24.4 takes from a model's name. They are its assumptions, not the providers' facts."""

import re

_LARGE_OPUS = r"claude-opus-(4[-.][678]|5)"
# The first pattern that matches the start of a name applies.
_WINDOWS = (
    (r"glm-5(\.[01])?(-|$)", 202_752),
    (rf"gemini-|{_LARGE_OPUS}|deepseek-(v4|flash)|glm-([5-9]|\d\d)|minimax-m3|kimi-k3", 1_000_000),
    (r"qwen3-coder-(plus|flash)|qwen3\.\d|qwen-(plus|flash)-latest$|coder-model$", 1_000_000),
    (r"seed-oss", 524_288),
    (r"gpt-5", 272_000),
    (r"qwen|kimi-", 262_144),
    (r"glm-", 202_752),
    (r"minimax-m2\.5", 196_608),
    (r"o\d|claude-|minimax-", 200_000),
    (r"gpt-|deepseek", 131_072),
)
_RESERVES = (  # after Qwen Code's cap of 64,000, from which the large Opus models are exempt
    (_LARGE_OPUS, 128_000),
    (r"gemini-3|gpt-5|o\d|claude-|qwen3\.\d|coder-model$|deepseek-(v4|flash|reasoner|r1)", 64_000),
    (r"glm-5(\.\d+)?(-|$)|minimax-m2\.5|kimi-k3", 64_000),
    (r"qwen|kimi-k2\.5", 32_768),
    (r"gpt-|glm-4\.7", 16_384),
    (r"gemini-|deepseek-chat", 8_192),
)


def window(model: str) -> int | None:
    return _look_up(_WINDOWS, model)


def reserve(model: str) -> int | None:
    return _look_up(_RESERVES, model)


def _look_up(table: tuple[tuple[str, int], ...], model: str) -> int | None:
    """A vendor's prefix does not count, nor does a tag such as ":free" or ":30b"."""
    name = re.split(r"[/|]", model.lower().strip())[-1]
    parts = reversed(name.split(":"))
    return next((size for part in parts for pattern, size in table if re.match(pattern, part)), None)
