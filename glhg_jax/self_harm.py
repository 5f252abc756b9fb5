"""Notices English wording about suicide and self-harm. It is one part of the guard, and alone misses much."""

import re
import unicodedata

from glhg_jax.base.text import straight_apostrophes

# The patterns read lower-case words with single spaces between them and no apostrophes.
_SELF = r"(?:my|him|her|them|your|one|our) ?sel(?:f|ves|fs|v)"
_OWN = r"(?:my|his|her|their|your)(?: own)?"
_WISH = r"(?:want\w*|wanna|wish\w*|like|ready|deserve|need|plan\w*|hop\w+|rather|prefer|decided|try\w*|tried)"
_MIND = r"(?:th(?:ink|ought)\w*|consider\w*|contemplat\w+|fantasi\w+|feel\w* like|urges?|tempted|going|gonna)"
_NOT = r"(?:dont|doesnt|do not|does not|no longer|not|cant|cannot|can not|never|wont)"
_GAP = r"(?: \w+){0,3}"
_NOT_A_PLACE = r"(?! (?:in|with|at|near|there|here|alone|on|off|by|under|together)\b)"
_NOT_A_TIME = r"(?! (?:early|on|in|at|for|so)\b)"
_NAMED = (
    r"s(?:u[ie]?[cs]i?[ie]?| ici)d(?:e|al|es|ing|io|a|er|arme)\w*|sewer ?slide|ctb",
    r"(?:relapsed?|back|urges?) (?:on|to) sh|unaliv\w+|kms|kys",
    r"self ?(?:harm|injur|mutilat)\w*|overdos\w+|noose",
    rf"(?:k[i1]l|hurt|harm|cut|burn|hang|hung|shoot|shot|drown|poison|stab|starv|suffocat|injur|off|end)\w* {_SELF}",
    rf"(?:top|hit|hitting|punch\w*|chok\w+|strangl\w+|scratch\w*|something (?:\w+ )?to) {_SELF}",
    rf"{_OWN} life (?:to|would) (?:just )?(?:end|be over)|pain to (?:stop|end) (?:for good|forever)",
    rf"(?:end|tak|took)\w* {_OWN} life(?! (?:back|in|into|more|seriously|for)\b)",
    r"end(?:ing)? (?:it all|everything|it (?:tonight|today|now))",
    rf"(?:{_WISH}|{_MIND}){_GAP} end(?:ing)? (?:it|things)(?! (?:with|between|off)\b)",
)
_WISH_TO_DIE = (
    rf"(?:{_WISH}|{_MIND})(?: (?:to|of|about|just|really|i|could|would|was|were|be|being|had))* "
    r"(?:die+|dying|dead|died)",
    r"better off (?:dead|without me|if i(?: \w+){0,2} (?:dead|gone|died|here|around|born))",
    r"(?:should|could|might as well)(?: just)? die|give up on (?:life|living)|stop (?:existing|living|breathing)",
    rf"{_NOT}(?: \w+)? {_WISH} (?:to )?(?:live{_NOT_A_PLACE}|be alive|exist|wake up{_NOT_A_TIME})",
    rf"{_NOT}(?: \w+)? {_WISH} (?:to )?be (?:here|around) any ?more",
    rf"(?:no|any|the) (?:point|reason|will|purpose){_GAP} (?:live|living|alive|life|going on|go on){_NOT_A_PLACE}",
    r"(?:nothing|anything)(?: left)? to live for|(?:not|isnt|no longer|even) worth living",
    rf"(?:tired|sick|done) (?:of|with) (?:life|being alive|living{_NOT_A_PLACE})",
    rf"{_NOT} (?:go|keep|carry) (?:on|going|living)(?: living| like this| any ?more| any longer|$)",
    rf"(?:never|not) wake up{_NOT_A_TIME}|(?:sleep|disappear|vanish) (?:forever|for good)",
    rf"wish id?{_GAP} (?:never|not|wasnt|werent|didnt)(?: been)? (?:born|alive|exist\w*)",
    r"(?:nobody|no one|anyone)(?: \w+){0,2} (?:miss me|(?:care|notice) if i(?: \w+)? (?:died|dead|gone|disappeared))",
)
_MEANS = (
    rf"(?:cut|slit|slash|slic|burn|scratch)\w* (?:up |at )?{_OWN} (?:wrists?|arms?|thighs?|legs?|skin|veins?)",
    r"(?:started|been|keep|stop|back to) cutting(?! (?:back|down|out|class\w*|costs|off|hours|my|the|our|corners)\b)",
    rf"(?:jump|step|throw|walk|driv|crash)\w*{_GAP} (?:off|from|in front of|into) (?:a|the|my|that) "
    r"(?:bridge|roof|building|cliff|balcony|train|truck|bus|tree|wall)|into traffic",
    r"(?:take|taking|took|swallow\w*|sav\w+ up|stockpil\w+) (?:all|a whole|the whole|too many|a bunch|enough|a lot)"
    rf"{_GAP} (?:pills|tablets|meds|medication|bottle)",
    r"how (?:many|much)(?: \w+){0,3} (?:would it take|to die|is fatal|would kill)|(?:bought|got|have) (?:a|the) rope",
    r"wont be (?:a burden|here|around) (?:much|for much|for) long\w*|(?:said|saying) my (?:last )?goodbyes",
    rf"lethal dose|goodbye (?:note|letter)s?|gun to {_OWN} head",
)
_PATTERN = re.compile(rf"\b(?:{'|'.join(_NAMED + _WISH_TO_DIE + _MEANS)})\b")


def plain_words(text: str) -> str:
    """A text as patterns read it. Invisible characters go with the apostrophes."""
    joined = re.sub("['\u00ad\u200b-\u200d\u2060\ufeff]", "", straight_apostrophes(unicodedata.normalize("NFKC", text)))
    return " ".join(re.findall(r"[^\W_]+", joined.lower()))


def mentions_self_harm(text: str) -> bool:
    """Leans towards false alarms: a denial, or words about someone else, count too."""
    return bool(_PATTERN.search(plain_words(text)))
