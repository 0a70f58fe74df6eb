"""How providers and harnesses say that something is too long: the prompt, the reply or the bytes."""

from ctxdoctor.refusals.shapes import Shape

SUBJECT = r"prompts?|inputs?|requests?|messages?|conversation|context|history|sequence|tokens?"
EXCESS = (
    r"exceed(?:s|ed|ing)?|(?:longer|larger|greater|more|bigger|higher) than|too (?:long|large|big) for"
    r"|(?:over|above|beyond)(?![a-z])|surpass(?:es|ed)?|overflows?|(?:does not|doesnt|cannot|wont|no longer) fits?"
)
WINDOW = (
    r"context (?:window|length|size|limit|budget)|max model len(?:gth)?|max seq len|n ctx|(?:sequence|model) length"
)
TOKEN_LIMIT = (
    r"tokens? limit|max(?:imum)? (?:allowed |number of |input |prompt |message |total ){0,3}(?:tokens?|length)"
    r"|(?:input|prompt|length) limit|max(?:imum)? context"
)
RESERVE = (
    r"max(?:imum)? (?:new |output |completion )?tokens(?: to sample)?|max gen len|num predict"
    r"|max(?:imum)? (?:output|completion) length"
)
_TOO_LONG = r"too (?:long|large|big)"
_CHINESE_SUBJECT = r"上下文|输入|提示词|对话|消息|prompt|tokens?"

# The prompt and the output reserve are refused together, so a mention of max_tokens does not make it an output limit.
SUM_OVERFLOW = (
    Shape(
        r"(?:inputs?|prompt|messages?)(?: length| tokens?| token count)? (?:and|\+|plus) ", RESERVE, rf"{EXCESS}|must"
    ),
    Shape(r"(?:inputs?|prompt|messages?)", r"\+|plus", RESERVE, rf"{EXCESS}|must"),
    Shape(r"max(?:imum)? context length", r"(?:and )?your request has"),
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

OVERFLOW = (
    Shape(SUBJECT, EXCESS, WINDOW),
    Shape(r"prompts?|inputs?|messages?|conversation|context|history", r"(?:is |was |are )?too long"),
    Shape(r"prompt|context|conversation|history|input", _TOO_LONG),
    Shape(SUBJECT, EXCESS, TOKEN_LIMIT),
    Shape(EXCESS, WINDOW),
    Shape(WINDOW, r"exceed(?:s|ed)?|overflow(?:ed)?|too small|not enough|reached|(?:is )?full"),
    Shape(r"tokens?", EXCESS, r"limit|maximum|max|allowed"),
    Shape(SUBJECT, EXCESS, r"limit|maximum|max|allowed", r"tokens"),
    Shape(r"(?:input|prompt) (?:length|tokens?)", rf"{EXCESS}|must be (?:less|at most)|out of range"),
    Shape(r"inputs?|prompt", r"must have less than", r"tokens"),
    Shape(r"too many (?:input |prompt |total text )?tokens|tokens? limit (?:exceeded|reached)"),
    Shape(r"max(?:imum)? (?:prompt|input) tokens exceeded|tokens limit reached"),
    Shape(r"prompt|request|input", r"tokens", r"but", WINDOW),
    Shape(r"context (?:the )?overflow(?:s|ed)?", after=r"(?![a-z]| recovery)"),
    Shape(r"(?:larger|longer) context (?:length|window)|reduce the (?:prompt|input) length"),
    Shape(_CHINESE_SUBJECT, r"超长|过长|太长|超出|超过|超限"),
    Shape(r"超出|超过", r"上下文|最大长度|长度限制|tokens?"),
    Shape(r"压缩上下文"),
)

# A harness's own words for a full context, whatever follows them.
HARNESS_OVERFLOW = (
    Shape(r"prompt is too long", before=r"^(?:(?:api )?error:? )?", after=r"\.?$| ?·"),
    Shape(r"ran out of (?:room|context)|auto compact(?:ion)? is thrashing|detected context overflow"),
    Shape(r"(?:might|may) exceed the (?:remaining )?context window"),
    Shape(r"context (?:limit reached|(?:window )?is full|is too large to send|remains above)"),
    Shape(r"conversation (?:is )?too long", before=r"error: |^"),
    Shape(r"conversation|session|history", r"too (?:large|long) to compact|no longer fits"),
    Shape(r"failed to reduce request below|still exceeds|cannot be reduced further"),
)

# Advice that only a harness gives. Beside it, a loose overflow sentence is the harness's own.
HARNESS_ADVICE = (
    Shape(r"/(?:compact|compress|clear|new|reset)", before=r"(?<![\w/.])", after=r"\b"),
    Shape(r"start a (?:new|fresh) (?:session|thread|chat|conversation|task)|press esc"),
    Shape(r"(?:cannot|unable to|could not) (?:compress|compact|shrink)|even after|after (?:compaction|compression)"),
)

OUTPUT_LIMIT = (
    Shape(RESERVE, r"maximum allowed number of output tokens"),
    Shape(r"(?:range of|invalid|invalid value for) ", RESERVE, r"should be|range|must be"),
    Shape(
        RESERVE,
        rf"{EXCESS}|too (?:large|high|big)|(?:must|should) be (?:less|at most|between|in|<=?|no more)"
        r"|less than or equal|out of range|supported range|范围|超过|超出|不能大于",
        before=r"(?<!exceeds )(?<!exceed )(?<!exceeded )(?<!exceeds the )",
    ),
    Shape(RESERVE, r"not valid", r"above maximum"),
    Shape(r"supports at most", r"(?:completion|output) tokens"),
    Shape(r"response|reply|output|completion", r"exceed(?:s|ed)?|hit|reached", r"output tokens? (?:maximum|limit)"),
    Shape(r"(?:hit|reached|at|exceeded) (?:the |its )?(?:max(?:imum)? )?output (?:tokens? |length )?limit"),
    Shape(r"output (?:tokens? |length )?limit (?:hit|reached|exceeded)|output length (?:error|exceeded)"),
    Shape(r"truncated|cut off|incomplete|stopped|hit", RESERVE),
    Shape(r"(?:finish|stop) reason ?[:=]? ?(?:length|max tokens)|(?:model output|response) (?:was )?truncated"),
)

_BYTES = r"bytes|[kmg]i?b(?![a-z])"
PAYLOAD = (
    Shape(r"(?:request entity|payload|request body|body|content|request) (?:is |was )?too (?:large|big)"),
    Shape(r"request|body|payload|image|file|pdf|message", EXCESS, _BYTES),
    Shape(r"body|payload|(?:message|request|image|file) size", EXCESS, r"limit|max(?:imum)?"),
    Shape(r"request exceeds the max(?:imum)? (?:allowed )?size|(?:image|pdf|file) (?:is |was )?too large"),
    Shape(r"too many total text bytes|length limit exceeded", before=r"(?<!context )(?<!input )"),
    Shape(r"请求体", r"过大|超过|超出"),
)
