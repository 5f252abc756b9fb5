"""Replies in which the speaker claims a life, or steps out of the conversation. Crowd workers write both.

A life can be claimed in too many ways to list. So what is listed is what a listener may say in the first person.
"""

import re

from glhg_jax.base.text import folded

_FILLERS = (
    r"(?:(?:\w+ly|so|very|just|also|too|do|don't|dont|not|can|can't|cannot|could|would|will|won't|sure|still"
    r"|always|quite|to|have to|want to|like to|love to|try to|my best to|going to) )*"
)
_MAY_DO = (
    r"understand(?! (?:the|that) feeling)|see|hear|think|believe|hope|wish you|imagine|agree|suggest|recommend|advise"
    r"|encourage|urge|guess|suppose|bet|assume|wonder|mean|say|ask|tell|help|assist|support|listen|offer|give you"
    r"|provide|appreciate|apologi[sz]e|admire|respect|applaud|commend|doubt|sense|gather|reali[sz]e|acknowledge"
    r"|assure|promise|judge|thank|sympathi[sz]e|empathi[sz]e|talk (?:to|with) you"
    r"|be (?:here|happy|glad|of)|do (?:for you|to help)|(?:want|need) (?:you|to know)"
    r"|(?:get|like|love) (?:it|that|you|your|what|how|why)|feel (?:for you|sorry|that you)"
    r"|know(?! (?:exactly|how (?:you|that|it) feel|the feeling|people|someone|a |from))|have a (?:question|suggestion)"
    r"|was (?:wondering|able to help)|have (?:helped|been (?:helpful|able to help|of))|helped"
)
_MAY_BE = (
    r"sorry|glad|here|listening|sure|certain|happy (?:to|you|that|for|i)|proud of you|curious|wondering|hoping|guessing"
    r"|hearing|sensing|assuming|rooting|all ears|sad(?:dened)? to hear|concerned|(?:doing )?(?:well|good|fine|great)\b"
    r"|able to|an? (?:ai|program|computer|research model)|not a (?:person|human|doctor|therapist|professional)"
)
_FIRST_PERSON = re.compile(
    rf"\bi(?:'m|m| am) (?!{_FILLERS}(?:{_MAY_BE}|{_MAY_DO})\b)"
    rf"|\bi(?:'d|'ll)? (?!am |{_FILLERS}(?:{_MAY_DO})\b)|\bi'?ve (?!helped)"
    r"|\bmy (?!(?:\w+ )?(?:advice|suggestions?|opinion|pleasure|apologies|condolences|goodness|heart|best|help)\b"
    r"|friend[.,!?]|dear)|\b(?:mine|myself|me too|same here|(?:happen\w+ to|work\w* for|helps|helped) me"
    r"|not an? (?:ai|program|computer))\b"
)
_THE_TASK = re.compile(
    r"\b(?:survey|mturk|turk|this hit|the hit|quit button|(?:\d+|ten|more|enough) (?:more )?(?:messages|turns)"
    r"|(?:click|hit|press)\w* (?:on )?(?:the )?\W?(?:quit|finish|submit))\b"
)


def claims_a_life(reply: str) -> bool:
    """Words in double quotes are not the speaker's own."""
    return bool(_FIRST_PERSON.search(re.sub('["\u201c][^"\u201c\u201d]*["\u201d]', "", folded(reply))))


def is_personal(reply: str) -> bool:
    return claims_a_life(reply) or bool(_THE_TASK.search(folded(reply)))
