"""What an agent's author can do about an order that execution refuses."""

REMEDIES = {
    "wrong_shape": "Return one target for all instruments, or one for each: len(obs.position).",
    "not_finite": "Fill missing values, and guard divisions: features and variances can be 0.",
    "position_limit": "Targets are fractions of the largest position: use np.clip(target, -1, 1).",
    "negative_size": "The size of a Limit is 0 or more, on either side.",
}


def explain_refusal(reason: str) -> str:
    return f"refused as {reason}. {REMEDIES.get(reason, '')}".rstrip()
