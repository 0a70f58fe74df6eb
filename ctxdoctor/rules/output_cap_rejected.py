from ctxdoctor.model.events import Refusal
from ctxdoctor.model.timeline import Attempt, Row, Timeline
from ctxdoctor.model.wording import counted
from ctxdoctor.rules.common import quoted
from ctxdoctor.rules.rule import Hit, Rule


def check(timeline: Timeline) -> Hit | None:
    errors: list[tuple[Row | Attempt, Refusal | None]] = [
        (row, row.request.error)
        for row in timeline.unusual
        if row.outcome == "error" and row.request.finish != "length"
    ]
    errors += [(a, a.compaction.error) for a in timeline.attempts if a.compaction.failure == "errored"]
    capped = [(place, error) for place, error in errors if error and error.kind == "output-limit"]
    if not capped:
        return None
    first, error = capped[0]
    name = first.regime.policy.title
    asked = error.reserve or (first.max_tokens if isinstance(first, Row) else None)
    reply = f"a reply of up to {asked:,} tokens" if asked else "a longer reply"
    allowed = f"the {error.output_cap:,} that the model allows" if error.output_cap else "the model allows"
    return Hit(
        "error",
        [place for place, _ in capped],
        f"{name} asks for more output than the model allows",
        f"The context was not full. {name} asked for {reply}, which is more than {allowed}.",
        f"{counted(len(capped), 'request')} for {reply} failed with {quoted(error)}.",
    )


RULE = Rule(
    "output-cap-rejected",
    check,
    meaning="max_tokens is above what the model allows, so the request is refused whatever the size of its prompt.",
    detection="The provider's error is about the value of max_tokens, and not about its sum with the prompt.",
    remedy="Lower the output limit to the cap that the provider's error or documentation gives.",
    caveat="Some gateways word a sum that is too large as a max_tokens that is too large.",
    knobs=(("Lower", "reserve"),),
)
