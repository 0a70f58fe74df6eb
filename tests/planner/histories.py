"""Histories for the planner's tests."""

from hypothesis import strategies as st

from ctxdoctor.model.events import Item, Size
from ctxdoctor.model.policy import Entry
from ctxdoctor.planner.tail import shortened

KINDS = {"s": "system", "u": "user", "a": "assistant", "r": "reasoning", "c": "tool-call", "t": "tool-result"}
KINDS |= {"n": "notice", "m": "summary"}


def history(text):
    """As in `s10 u5* r9+c1 t500`: a letter for the kind, the estimate, * for a pin, + for one message's parts."""
    entries, waiting, turn = [], [], 0
    for message in text.split():
        first = len(entries)
        for part in message.split("+"):
            kind, estimate, number = KINDS[part[0]], int(part[1:].rstrip("*")), len(entries)
            turn += kind == "user"
            call = waiting.pop(0) if kind == "tool-result" else None
            if kind == "tool-call":
                waiting.append(call := number)
            item = Item(number, kind, Size(estimate * 4), first, turn, tool="bash", call=call, pinned="*" in message)
            entries.append(Entry(item, estimate, estimate * 2))
    return entries


def spelled(entries):
    letters = {kind: letter for letter, kind in KINDS.items()}
    return " ".join(f"{letters[e.item.kind]}{e.estimate}{'*' * e.item.pinned}" for e in entries)


def shorten(entry):
    return shortened(entry, 100)


@st.composite
def histories(draw):
    def sized(letter):
        return f"{letter}{draw(st.integers(1, 900))}"

    def pin():
        return draw(st.sampled_from(("", "", "", "", "*")))

    messages = [sized("s"), *[sized("m")] * draw(st.booleans())]
    for _ in range(draw(st.integers(0, 6))):
        messages.append(sized("u") + pin())
        for calls in draw(st.lists(st.integers(0, 3), max_size=4)):
            messages.append("+".join([sized("a"), *(sized("c") for _ in range(calls))]) + pin())
            messages += [sized("t") + pin() for _ in range(calls)]
        messages += [sized("n") + pin() for _ in range(draw(st.integers(0, 2)))]
    return history(" ".join(messages))
