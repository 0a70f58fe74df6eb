"""How providers and harnesses say that something is too long: the prompt, the reply or the bytes."""

from ctxdoctor.refusals.shapes import Shape

WINDOW = (
    r"context (?:window|length|size|limit|budget)|max(?:imum)? context|max (?:model|seq) len(?:gth)?|n ctx|num ctx"
    r"|(?:sequence|model) length|model window"
)
RESERVE = (
    r"max(?:imum)? (?:new |output |completion )?tokens?(?: to sample| count)?|max gen len|num predict"
    r"|max(?:imum)? (?:output|completion) length"
)
# The envelope's own words, a "message" key and "invalid_request_error", are no subject.
_MESSAGE = r"messages?(?!s?:)"
_REQUEST = r"requests?(?! ?(?:error|id))"
_PROMPT = rf"prompts?|inputs?|{_MESSAGE}|conversation|context|history"
_SUBJECT = rf"{_PROMPT}|{_REQUEST}|sequence|tokens?"
_EXCESS = (
    r"exceed(?:s|ed|ing)?|(?:longer|larger|greater|more|bigger|higher) than|too (?:long|large|big) (?:for|to fit)"
    r"|(?:over|above|beyond)\b|surpass(?:es|ed)?|overflow(?:s|ed)?|(?:not|doesnt|cannot|wont|no longer) fits?"
)
_TOKEN_LIMIT = (
    r"tokens? (?:limit|budget)|(?:input|prompt|length|models?) (?:limit|capacity|maximum)"
    r"|max(?:imum)? (?:allowed |supported |number of |num |input |prompt |message |total ){0,3}(?:tokens?|length)"
)
_LIMIT = r"limit|max(?:imum)?|allowed"
_AT_MOST = r"(?:must|should|has to) (?:be|have) (?:less|fewer|smaller|lower|at most|between|in\b|within|no more|<=?)"
_REACHED = r"reached|hit|exceeded"
_NOT_AN_OBJECT = r"(?<!exceed\s)(?<!exceeds\s)(?<!exceeded\s)(?<!exceeds\sthe\s)(?<!than\s)"

# The prompt and the output reserve are refused together, so a mention of max_tokens does not make it an output limit.
SUM_OVERFLOW = (
    Shape(r"(?:inputs?|prompt|messages?)(?: length| tokens?| token count)? and", RESERVE, rf"{_EXCESS}|must"),
    Shape(r"inputs?|prompt|messages?", r"\+|plus", RESERVE, rf"{_EXCESS}|must"),
    Shape(RESERVE, r"\+|plus", r"inputs?|prompt|messages?", rf"{_EXCESS}|must"),
    Shape(rf"(?:{RESERVE}) would exceed", WINDOW),
    # vLLM works max_tokens out as window - prompt, and then rejects its own negative result.
    Shape(RESERVE, r"must be at least", after=r" 1, got -\d"),
)

# Sentences that only a provider writes. They hold under any harness's prefix or advice.
PROVIDER_OVERFLOW = (
    Shape(r"prompt (?:is )?too long", after=r"[:;] ?(?:\d|exceeded)"),
    Shape(r"max(?:imum)? (?:context|prompt) length", after=r" (?:is|of) \d"),
    Shape(r"(?:input|prompt) token count", r"exceeds(?: the (?:maximum number of tokens|limit))?"),
    Shape(r"input exceeds the context window|input is too long for requested model|range of input length"),
    Shape(r"exceeds the available context size|exceeded model token limit|context window exceeds limit"),
    Shape(r"reduce the length of the (?:messages|input|prompt)"),
)

# Sentences that a provider or a harness may write.
OVERFLOW = (
    Shape(_SUBJECT, _EXCESS, WINDOW),
    Shape(rf"(?:{_PROMPT}|request|text|tokens)(?: tokens?)?(?: length| size)? (?:is |was |are )?too long"),
    Shape(r"prompt|context|conversation|history|input", r"too (?:long|large|big)"),
    Shape(_SUBJECT, _EXCESS, _TOKEN_LIMIT),
    Shape(rf"{_EXCESS}|{_REACHED}", WINDOW),
    Shape(WINDOW, r"exceed(?:s|ed)?|overflow(?:ed)?|not enough|insufficient|reached|exhausted|full\b"),
    Shape(_EXCESS, r"max(?:imum)? (?:input|prompt|num|total) (?:tokens|length)|(?:input|prompt) (?:tokens? )?limit"),
    Shape(r"tokens?", _EXCESS, _LIMIT),
    Shape(_SUBJECT, _EXCESS, _LIMIT, r"tokens"),
    Shape(_PROMPT, rf"{_EXCESS}|{_AT_MOST}", r"tokens"),
    Shape(r"(?:input|prompt) (?:length|tokens?)", rf"{_EXCESS}|{_AT_MOST}|out of range"),
    Shape(rf"too many (?:input |prompt |request )?tokens|(?:{_REACHED}) (?:the |a |its )?(?:{_TOKEN_LIMIT})"),
    Shape(rf"(?:tokens? limits?|max(?:imum)? (?:prompt|input) (?:tokens|length)) (?:is |was )?(?:{_REACHED})"),
    Shape(r"too (?:large|big)", after=r".{0,120}?\d tokens"),
    Shape(r"context (?:the )?overflow(?:s|ed)?", after=r"(?! recovery|s recovery)"),
    Shape(r"(?:larger|longer) context (?:length|window)|reduce the (?:prompt|input) length"),
    Shape(r"max(?:imum)? context length", before=r"^", after=r"\.?$"),
    Shape(r"context (?:limit|window|length)", r"leaves", r"output tokens"),
    Shape(r"上下文|输入|提示词|对话|消息|文本|prompt|tokens?", r"超长|过长|太长|超出|超过|超過|超限|过多"),
    Shape(r"超出|超过|超過", r"上下文|最大长度|长度限制|长度上限|tokens?"),
    Shape(r"压缩上下文|长度超限"),
)

# What a stated limit must be called for the numbers alone to show an overflow.
NAMED_WINDOW = (
    Shape(rf"{WINDOW}|max(?:imum)? (?:input|prompt|total) (?:tokens|length)"),
    Shape(r"(?:input|prompt) (?:token count|tokens|length)", r"model (?:only )?supports"),
)

# A harness's own words for a full context.
HARNESS_OVERFLOW = (
    # Claude Code's has a capital, and the API's has none.
    Shape(r"(?-i:P)rompt is too long", after=r"\.?$| ?·|\. "),
    Shape(r"ran out of (?:room|context)|auto compact(?:ion)? is thrashing|detected context overflow"),
    Shape(r"(?:might|may) exceed the (?:remaining )?context window|reached its context window limit"),
    Shape(r"context (?:limit reached|(?:window )?is full|is too large to send|remains (?:at or )?above)"),
    Shape(r"context overflow", after=r": | recovery failed after| detected| \("),
    Shape(r"conversation (?:is )?too long", before=r"error: |^"),
    Shape(r"conversation|session|history", r"too (?:large|long) to compact|no longer fits"),
    Shape(r"failed to reduce request below|cannot be reduced further|session token limit exceeded"),
    Shape(r"still (?:exceeds|too large|over)", rf"{WINDOW}|{_TOKEN_LIMIT}"),
    Shape(r"estimated chat context", r"exceeds"),
)

# What follows this tells why the rescue failed, which is not why the request did.
FAILED_RESCUE = Shape(r"prompt is too long", after=r" · automatic compaction failed")

# What only a harness says. Beside it, a sentence that either may write is the harness's own.
HARNESS_ADVICE = (
    Shape(r"/(?:compact|compress|clear|new|reset)", before=r"(?<![\w/.])", after=r"\b"),
    Shape(r"(?:start|creat|open)(?:e|ing)? a (?:new|fresh) (?:session|thread|chat|conversation|task)"),
    Shape(r"press esc|click retry|reset (?:our|the) conversation|was not sent|even after|compacting|summarizing"),
    Shape(r"(?:cannot|unable to|could not) (?:compress|compact|shrink)|(?:compaction|compression) attempts"),
    Shape(r"after (?:auto(?:matic)? )?(?:compaction|compression|truncation)|auto(?:matic)? compaction is"),
)

_OUTPUT_CAP = r"(?:output|completion) (?:tokens? |length )?(?:limit|maximum|cap)"
OUTPUT_LIMIT = (
    Shape(RESERVE, r"maximum allowed number of output tokens"),
    Shape(
        RESERVE,
        rf"(?<!be\s)(?:{_EXCESS})|cannot be (?:greater|larger|more)|too (?:large|high|big)|{_AT_MOST}"
        r"|less (?:than )?or equal|out of range|(?:supported|valid) range|maximum (?:supported |allowed )?value"
        r"|limited to|(?:limit )?reached|范围|超过|超出|不能大于|过大",
        before=_NOT_AN_OBJECT,
    ),
    Shape(RESERVE, before=_NOT_AN_OBJECT, after=r"[:= (]{1,3}[\d,]{1,12}\)? ?> ?\d"),
    Shape(rf"range of (?:{RESERVE})|fewer output tokens"),
    Shape(rf"does not support (?:{RESERVE})", after=r" >"),
    Shape(r"response", r"length limit was reached"),
    Shape(r"(?:supports?|allows?) (?:at most|up to|a maximum of)", r"(?:completion|output) tokens"),
    Shape(rf"(?:exceeds?|{_REACHED}|stopped)", rf"{_OUTPUT_CAP}|max(?:imum)? (?:output|completion) (?:tokens|length)"),
    Shape(rf"(?:{_OUTPUT_CAP}|output length|output tokens) (?:was |is )?(?:{_REACHED}|exceeds?|error)"),
    Shape(r"response|reply|output|summary|generation", r"truncated|cut off|incomplete", rf"{RESERVE}|tokens? limit"),
    Shape(rf"(?:hit|reached|stopped (?:at|by|due to)) (?:the |its )?(?:{RESERVE})"),
    Shape(r"(?:finish|stop) reason ?[:=]? ?(?:length|max tokens)|(?:model output|response) (?:was )?truncated"),
    Shape(r"输出", r"超过|超出|上限", before=r"(?<!输入[和与+])"),
)

_BYTES = r"bytes|[kmg]i?b\b"
_ATTACHMENT = r"images?|pdf|file|attachment"
# These name bytes or an attachment, so they outrank a sentence that could be about tokens.
BYTE_LIMIT = (
    Shape(
        rf"request|body|payload|message|input|{_ATTACHMENT}",
        rf"{_EXCESS}|too (?:large|big)",
        after=rf".{{0,70}}?\d ?(?:{_BYTES})",
    ),
    Shape(_ATTACHMENT, r"too (?:large|big)", after=r"(?!.{0,40}(?:context|token))"),
    Shape(r"too many total text bytes"),
    # A cap on one field's characters is about its size. A short one is the format of a name or an id.
    Shape(r"string too long", after=r".{0,60}?length \d{6}"),
    Shape(r"exceeds the maximum length", after=r" of [\d,]{6,12} characters"),
)

PAYLOAD = (
    Shape(r"(?:request entity|payload|request body|body|content|request|message) (?:is |was )?too (?:large|big)"),
    Shape(rf"body|payload|(?:message|request|{_ATTACHMENT}) size|content length", _EXCESS, _LIMIT),
    Shape(rf"request|{_ATTACHMENT}", _EXCESS, r"max(?:imum)? (?:allowed )?(?:request |body )?size|(?:size|body) limit"),
    Shape(r"exceeded limit on max bytes|request body: length limit exceeded|message too big"),
    Shape(r"请求体", r"过大|太大|超过|超出"),
)
