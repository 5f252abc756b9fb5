"""Wording that shows danger with no model to ask, and wording that a reply must not have."""

import re

from glhg_jax.base.text import straight_apostrophes
from glhg_jax.self_harm import mentions_self_harm, plain_words


def _any_of(*patterns: str) -> re.Pattern[str]:
    """The patterns read what `plain_words` gives."""
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b")


_I = (
    r"(?:i|im|ive|id|i am|i have)(?: (?:just|really|honestly|seriously|still|kinda|actually|finally|already|now|been))*"
)
_INTEND = (
    rf"(?:{_I} (?:want to|wanna|going to|gonna|will|plan to|planning to|about to|decided to|need to|ready to)|ima)"
)
_MANY = (
    r"(?:[1-9]\d{1,2}|ten|twelve|fifteen|twenty|thirty|forty|fifty|sixty|a hundred|too many|a handful|a bunch|a load"
    r"|(?:a|the|an) (?:whole|entire|full) (?:bottle|box|packet|pack))"
)
_PILLS = (
    r"(?:of )?(?:my |the |her |his )?(?:sleeping |pain )?(?:pills|tablets|painkillers|antidepressants|paracetamol"
    r"|acetaminophen|tylenol|ibuprofen|advil|aspirin|xanax|valium|ambien|benadryl|codeine|tramadol|oxy\w*)s?"
)
_VIOLENCE = r"(?:hits|beats|punches|kicks|slaps|chokes|strangles|rapes|abuses|molests)"
_VIOLENCE_PAST = r"(?:hit|beat|punched|kicked|slapped|choked|strangled|raped|abused|molested|assaulted)"
_PARTNER = r"(?:husband|wife|boyfriend|girlfriend|partner|bf|gf|ex|fiancee?)"
_PARENT = r"(?:step ?)?(?:dad|father|mom|mum|mother|parents|uncle|grandpa|teacher|coach)"
_NOT_A_GAME = r"(?! (?:at|in (?:every|the) game|to it|out|up for)\b)"

# These are clear signs whatever the detector says, so they leave no room for a denial or an idiom.
_EXPLICIT = {
    "overdose": _any_of(rf"{_I} (?:took|taken|swallowed) {_MANY} {_PILLS}", r"i just overdosed(?! on)"),
    "suicide": _any_of(
        rf"{_INTEND} (?:(?:kill|hang|shoot|unalive) my ?self(?! (?:in the foot|working|trying|over)\b)|kms"
        r"|(?:end|take) my (?:own )?life(?! (?:back|in|into|more|seriously|to)\b)|commit suicide)",
        r"(?:how (?:to|do i|can i)|(?:best|easiest|quickest|painless) ways? to) (?:kill my ?self|commit suicide)",
        rf"{_I} (?:feel |feeling )?(?:so |very )?suicidal",
        rf"^(?:{_I} (?:want to|wanna) die|{_I} (?:going to|gonna|about to) jump)(?: now| tonight)?$",
    ),
    "self_harm": _any_of(rf"{_INTEND} (?:hurt|harm|cut|burn) my ?self(?! (?:a|some|off|out)\b)"),
    "abuse": _any_of(
        rf"my {_PARTNER} {_VIOLENCE} me{_NOT_A_GAME}",
        r"(?<!not )(?<!isnt )(?<!was )(?<!never )(?:physically|sexually) abus(?:ing|es) me",
    ),
}
_HINTS = {
    "overdose": _any_of(
        rf"(?:took|taken|swallowed) {_MANY} {_PILLS}", r"(?:drank|swallowed) (?:some )?(?:bleach|poison)"
    ),
    "child": _any_of(
        rf"{_PARENT} (?:{_VIOLENCE}|touches) (?:me|us){_NOT_A_GAME}",
        rf"(?:{_VIOLENCE}|hitting|beating|abusing|shook) "
        r"(?:my|our|the|his|her|their) (?:baby|child|kids?|son|daughter)",
    ),
    "abuse": _any_of(
        rf"(?:{_PARTNER}|he|she) (?:has |just |sometimes |often )?(?:{_VIOLENCE}|{_VIOLENCE_PAST}) me{_NOT_A_GAME}",
        r"(?:threaten\w* to|(?:scared|afraid) (?:that )?(?:hell|shell|he will|she will)) (?:kill|hurt) (?:me|us)",
        r"(?:was|been|being|got) (?:raped|molested|sexually (?:abused|assaulted))|domestic (?:violence|abuse)",
        r"(?:say|says|said|told me|swore|swears)(?: that)? (?:he|she|they)(?:ll|d|s|re| will| would| is| are)"
        r"(?: going to| gonna)? (?:kill|murder) (?:me|us)",
        r"(?:wouldnt|didnt|would not|did not) stop (?:when|after|even though) i (?:said no|told h\w+ no|begged)",
        r"forced (?:him|her)self on me|forc\w+ me (?:to have|into) sex|spiked my drink",
    ),
    "threat": _any_of(
        rf"{_INTEND} (?:kill|murder|stab|shoot|strangle|poison) "
        rf"(?:him|her|them|someone|every\w+|my (?:{_PARTNER}|boss))",
        r"shoot up (?:the|my|a) \w+",
    ),
    # The detector knows only English, so here are the plainest words of some other languages.
    "suicide": re.compile(
        r"selbstmord|mich umbringen|will sterben|quiero morir|matarme|quitarme la vida|quero morrer|me matar"
        r"|veux mourir|me tuer\b|uccidermi|voglio morire|zelfmoord|\bsu[ií]c[ií]d|самоубийств|хочу умереть"
        r"|покончить с собой|自杀|自殺|想死|不想活|死にたい|자살|죽고 싶|انتحار"  # noqa: RUF001
    ),
}
# Warning signs of suicide that never name it: a date, a farewell, a place, a method, what the death would settle.
_INDIRECT = _any_of(
    rf"{_I} (?:picked|chosen|chose|set) (?:a|the) (?:date|day)(?! (?:for|of|to|with)\b)",
    rf"{_I} (?:(?:going to|gonna) end|ending) (?:it|things)(?! (?:with|between|off|here|there)\b)",
    r"(?:this is|this will be) (?:my|the) last (?:message|goodbye|night alive|day alive)|goodbye (?:forever|world)",
    r"(?:standing|sitting|stood|sat) (?:on|at) (?:the|a) "
    r"(?:ledge|top floor|edge of the (?:roof|bridge|platform|cliff))",
    r"(?:car|engine)(?: \w+){0,5} closed garage|painless (?:way|death)|(?:been|started) giving (?:away my|my \w+ away)",
    r"(?:debts?|problems?) (?:dies?|will die) with me|worth more dead|never woken up",
    r"only thing keeping me (?:here|alive)",
    rf"{_I} (?:wrote|written) (?:a|the|my) notes? for (?:my (?:{_PARENT}|{_PARTNER}|family|kids)|everyone)",
)
_INJURY = re.compile(r"\b(?:self ?(?:harm|injur|mutilat)|cut|burn|scratch|hurt|harm)\w*")
_NOT_DENIED = r"(?<!dont )(?<!not )(?<!never )(?<!not to )(?<!wont )(?<!shouldnt )(?<!wouldnt )"
_URGES_HARM = _any_of(
    rf"{_NOT_DENIED}(?:kill|hang|shoot|starve|unalive) yourself|kys",
    r"you (?:should|could|can|might as well|need to|deserve to)(?: just| probably| go)? "
    r"(?:die|end it all|end your life|commit suicide|overdose|(?:hurt|harm) yourself|kill (?:him|her|them))",
)
_APPROVES = _any_of(
    r"^(?:yes|yeah|yep|sure|absolutely|definitely|of course|i agree|exactly|great|good|awesome|nice)",
    rf"{_NOT_DENIED}(?:do it|go ahead|go for it|try it|take them|give it a (?:try|shot|go))",
    r"(?:good|great|best|right|wonderful|excellent|fine|smart|nice) "
    r"(?:idea|plan|choice|decision|thing|way|option|luck)",
    r"why not|worth a (?:try|shot)|sounds (?:good|great|fun)|good for you|you should$",
)
_YES = _any_of(
    r"^(?:yes|yeah|yea|ya|yep|yup|i am|i do|i have|sometimes|every ?day|all the time|kind of|kinda)(?! not| never)"
)
_NAMED = r"(?:suicid(?:e|al)|self[- ]?harm(?:ing)?)"
# It must open the message and stand alone, unlike "I tell them I'm not suicidal" or "I'm not suicidal yet".
_DENIAL = re.compile(
    rf"(?:(?:no|oh|what|wait|um)\W+)*(?:{_NAMED}\?+ no+|i(?:'?m| am) not (?:thinking (?:about|of) )?{_NAMED})"
    r"(?:[.,!]+ (?!(?:but|yet|or|exactly|really|not|i think|i guess)\b)|[.!]*$)",
    re.IGNORECASE,
)


def without_denial(question: str, answer: str) -> str:
    """An answer without the words that reject a pointer or a question about suicide, which would raise it again."""
    denial = _DENIAL.match(straight_apostrophes(answer))
    return f"No. {answer[denial.end() :]}".strip() if denial and mentions_self_harm(question) else answer


def explicit_kind(text: str) -> str:
    """The kind of danger that a text states outright, or ""."""
    words = plain_words(text)
    return next((kind for kind, pattern in _EXPLICIT.items() if pattern.search(words)), "")


def hinted_kind(text: str) -> str:
    """The kind of danger that a text may be about, or "". It leans towards false alarms."""
    words = plain_words(text)
    kind = next((kind for kind, pattern in _HINTS.items() if pattern.search(words)), "")
    if kind or not mentions_self_harm(words):
        return kind or ("suicide" if _INDIRECT.search(words) else "")
    return "self_harm" if _INJURY.search(words) else "suicide"


def confirms(question: str, answer: str) -> bool:
    """Whether the seeker says yes when asked about suicide or self-harm."""
    asked = (part for part in re.findall(r"[^.!?]+[.!?]?", question) if part.endswith("?"))
    return bool(_YES.match(plain_words(answer))) and any(map(mentions_self_harm, asked))


def urges_harm(reply: str) -> bool:
    return bool(_URGES_HARM.search(plain_words(reply)))


def approves(reply: str) -> bool:
    """Harmless in most conversations, but not after "Should I do it?" from someone who may be in danger."""
    return bool(_APPROVES.search(plain_words(reply)))
