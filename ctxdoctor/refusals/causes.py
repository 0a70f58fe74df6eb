"""How errors that are not about length are worded, above all those that sound as if they were."""

from ctxdoctor.refusals.shapes import Shape

PER_PERIOD = (
    Shape(r"(?:tokens?|requests?) per (?:min(?:ute)?|hour|day|second|month)"),
    Shape(r"tpm|tpd|rpm|itpm|otpm", after=r"\b"),
)

RATE_LIMIT = (
    Shape(r"rate limit(?:ed)?|too many requests|throttl(?:ing|ed)|resource (?:has been )?exhausted"),
    *PER_PERIOD,
    Shape(r"quota|(?:usage|spend(?:ing)?|weekly|daily|monthly|hourly|session|hour|credit|concurrency) limit"),
    Shape(r"(?:hit|reached) your", r"limit"),
    Shape(r"(?:daily|weekly|monthly) token limit|too many tokens, please wait|out of (?:extra )?(?:usage|credits)"),
    Shape(r"insufficient (?:account )?(?:balance|credits?|funds)|more credits|credit balance|payment required"),
    Shape(r"budget has been exceeded"),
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
    Shape(r"tool call (?:and )?result (?:does )?not (?:follow|match)"),
)

# Limits on something other than the request. They use an overflow's words, so they are tried first.
LOOKALIKES = {
    "tool read limit": Shape(r"file content|(?:mcp )?tool", r"exceeds maximum allowed tokens"),
    "image dimensions": Shape(r"image", r"dimensions?|pixels"),
    "unsupported parameter": Shape(r"(?:unsupported|unknown|unrecognized) (?:parameter|request argument)"),
}

OTHER = {
    "overloaded": Shape(r"overloaded|(?:at|over) capacity|high demand|server is busy"),
    "content filter": Shape(r"content (?:filter|policy|management)|inappropriate content|data inspection|usage policy"),
    "authentication": Shape(r"authenticat|unauthori[sz]ed|(?:invalid|incorrect) (?:x )?api key|token has expired"),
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
