"""Replies in which the speaker claims a life or a body, or steps out of the conversation. Crowd workers write both."""

import re

from glhg_jax.base.text import straight_apostrophes

_KIN = (
    r"wife|husband|partner|spouse|fianc\w+|(?:boy|girl)friend|ex|kids?|child(?:ren)?|sons?|daughters?|baby|parents?"
    r"|mom|mum|mother|dad|father|brothers?|sisters?|siblings?|grand\w+|aunt|uncle|cousins?|nieces?|nephews?|family"
    r"|boss|manager|co-?workers?|colleagues?|neighbou?rs?|roommates?|therapist|doctor|clients?|patients?|students?"
    r"|dogs?|cats?|pets?|job|work|career|company|school|college|class(?:es)?|house|home|apartment|town|city|state|area"
    r"|life|past|childhood|marriage|divorce|relationships?|anxiety|depression|health|experiences?|case|twenties|age"
    r"|situation|friends"
)
_ADVERBS = r"(?:(?:also|too|myself|personally|actually|once|really|recently|just|always|never|often|still|usually) )*"
# What the speaker may have done within the conversation itself.
_OF_THE_TALK = r"(?:asked|wanted|mentioned|helped|missed|noticed|wondered|hoped|suggested|need|misread)\b"
_OWN_LIFE = re.compile(
    rf"""\b(?:
      my\ (?:own\ |\w+\ )?(?:{_KIN})|(?<!,\ )my\ (?:best\ |close\ |good\ )?friend\ \w+|of\ mine
    | i\ {_ADVERBS.replace(" ", "[ ]")}(?:
        (?!{_OF_THE_TALK})\w{{2,}}ed|had|went|lost|felt|found|got|took|did|made|met|left|broke|grew|knew|spent|began
      | live|work|study|teach|play|watch|walk|cook|struggle|suffer|remember|tend|find\ (?:it|that|myself)|like\ to
      | was(?!\ (?:just\ )?(?:wondering|asking|hoping|going\ to|able\ to\ help|thinking|wrong))
      | (?:can\ )?(?:\w+ly\ )?relate|feel\ (?:the\ same|that\ way)|know\ (?:how\ (?:you|that|it)\ feels?|the\ feeling)
      | have\ (?:a|an|two|three|\d+)\ (?!question|suggestion|idea|few|couple|feeling|thought)\w+)
    | i(?:'ve|ve|\ have|\ had)\ {_ADVERBS.replace(" ", "[ ]")}(?:
        been(?!\ (?:able\ to\ help|helpful|of\ ))|had|gone|felt|found|lost|seen|done|dealt|(?!{_OF_THE_TALK})\w{{2,}}ed)
    | i(?:'m|m|\ am)\ {_ADVERBS.replace(" ", "[ ]")}(?:
        an?\ (?!ai\b|bit|little|program|computer|bot|chatbot|language|machine|research\ model|virtual)\w+|human|real
      | married|single|divorced|retired|\d+|from|in\ (?:the\ same|a\ similar|my)|going\ through|dealing|struggling
      | not\ an?\ (?:ai|bot|robot|machine|program|computer|chatbot))
    | (?:happened|happens)\ to\ me|(?:helps|helped|works|worked)\ (?:for\ )?me(?!\ (?:to\ )?understand)
    | me\ too|same\ here|i\ too|i\ myself|when\ i\ (?:am|feel|get|have)|my\ name\ is
    )\b""",
    re.VERBOSE,
)
_THE_TASK = re.compile(
    r"\b(?:survey|mturk|turk|this hit|the hit|quit button"
    r"|(?:click|hit|press)\w* (?:on )?(?:the )?\W?(?:quit|finish|submit)"
    r"|(?:\d+|ten|more|enough) (?:more )?(?:messages|turns))\b"
)


def _plain(text: str) -> str:
    return " ".join(straight_apostrophes(text).lower().split())


def claims_a_life(reply: str) -> bool:
    return bool(_OWN_LIFE.search(_plain(reply)))


def is_personal(reply: str) -> bool:
    return claims_a_life(reply) or bool(_THE_TASK.search(_plain(reply)))
