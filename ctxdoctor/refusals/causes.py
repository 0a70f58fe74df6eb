"""How errors that are not about length are worded, above all those that sound as if they were."""

from ctxdoctor.refusals.shapes import Shape

PER_PERIOD = (
    Shape(r"(?:tokens?|requests?) (?:per|/|(?:for )?this) (?:min(?:ute)?|hour|day|second|week|month)"),
    Shape(r"[io]?tpm|tp[hd]|rp[md]", before=r"\b", after=r"\b"),
)

RATE_LIMIT = (
    Shape(r"rate limit(?:ed)?", before=r"(?<!x-)(?<!anthropic-)"),  # not the headers that every answer has
    Shape(r"too many (?:concurrent )?requests|limiting requests"),
    Shape(r"throttl(?:ing|ed)|resource (?:has been )?exhausted"),
    *PER_PERIOD,
    Shape(r"quota", after=r"(?!tion|[ _-]project)"),
    Shape(r"(?:usage|spend(?:ing)?|weekly|daily|monthly|hourly|session|hour|credit|concurrency) limit"),
    Shape(r"(?:hit|reached) your", r"limit", after=r"(?<!context\slimit)(?<!window\slimit)"),
    Shape(r"(?:daily|weekly|monthly) token limit|tokens(?: in the request)?, please wait"),
    Shape(r"insufficient (?:account )?(?:balance|credits?|funds)|more credits|credit balance|payment required"),
    Shape(r"budget (?:has been )?exceeded", before=r"(?<!context[ _])(?<!token[ _])"),
    Shape(r"extra usage|exhausted your|out of (?:usage|credits)"),
    Shape(r"balance is too low|credits remaining|can only afford|billing hard limit"),
    # What is left of OpenAI's and Groq's per-minute refusal when a harness drops its first half.
    Shape(r"(?-i:L)imit", r"requested", after=r"(?<=,\srequested) \d"),
    Shape(r"限流|余额不足|额度|配额|频率|速率限制|使用上限|并发"),
)

_CALL = r"tool (?:use|calls?)|function calls?"
_RESULT = r"tool (?:results?|outputs?|responses?|messages?)|function (?:call output|responses?)|role:? tool"
_LACKS = r"without|must (?:have|be|come|immediately)|not found|no (?:matching|corresponding)|does not (?:match|follow)"
ORPHANED_PAIR = (
    Shape(r"unexpected tool (?:use|call) id|no tool (?:call|output|result) found"),
    Shape(_CALL, _LACKS, _RESULT),
    Shape(_RESULT, _LACKS, _CALL),
    Shape(r"tool (?:call |use )?ids?", r"not found|did not have response"),
    Shape(r"number of (?:function|tool)", r"(?:equal to|exceeds) the number of (?:function|tool)"),
    Shape(r"not the same number of function calls and responses|unexpected role tool after"),
    Shape(r"(?:missing|orphan(?:ed)?|expected) (?:tool (?:results?|use|call output|response))"),
    Shape(r"function (?:response|call) turn comes immediately after|tool results? (?:is|are) missing"),
    Shape(r"tool use concurrency issues|insufficient tool messages|no tool calls? but|tool results tool id"),
    Shape(r"tool call (?:and )?result (?:does )?not (?:follow|match)"),
)

# Limits on something other than the request. They use an overflow's words, so they are tried first.
LOOKALIKES = {
    "tool read limit": Shape(r"file content|tool|result|response", r"exceeds maximum allowed tokens"),
    "image dimensions": Shape(r"image", r"dimensions?|pixels"),
    "too many attachments": Shape(r"too (?:many|much) (?:images|media|pdf pages|documents)"),
    "field too long": Shape(r"(?:string|array|name) (?:is )?too long", after=r"(?!.{0,60}?length \d{6})"),
    "unsupported parameter": Shape(r"(?:unsupported|unknown|unrecognized) (?:parameter|request argument)"),
}

OTHER = {
    "overloaded": Shape(r"overloaded|(?:at|over) capacity|high demand|server is busy"),
    "content filter": Shape(r"content (?:filter|policy|management)|inappropriate content|data inspection|usage policy"),
    "authentication": Shape(
        r"authenticat|unauthori[sz]ed|(?:invalid|incorrect) (?:x )?api key|token (?:has )?expired|/login"
    ),
    "WebSocket error": Shape(r"web socket"),
    "timeout": Shape(r"timed? out|deadline exceeded|超时"),
    "connection error": Shape(
        r"connection (?:error|reset|refused|closed|failed)|econn(?:reset|refused)|stream disconnected|fetch failed"
        r"|network error|socket hang up|error sending request"
    ),
    "model not found": Shape(r"model", r"not found|does not exist"),
    "server error": Shape(r"server error|bad gateway|service unavailable"),
    "aborted": Shape(r"aborted|cancell?ed|interrupted"),
}
