"""The fixed words of the chat, the page and the HTTP API: the notice, and what someone in danger is told."""

from typing import NamedTuple

NOTICE = "This is a research model, not care. It can be wrong or hurtful, and nobody is reading along."
NO_REPLY = "I'm sorry, I don't have a good answer to that. Would you like to tell me more?"
NOT_A_PERSON = (
    "I'm a computer program, not a person, so I have no life or training of my own. "
    "I can still listen. What is on your mind?"
)


class Words(NamedTuple):
    """`clear` and `doubtful` open the answer to such a sign, and `help` ends every answer."""

    clear: str
    doubtful: str
    help: str


_ELSEWHERE = "findahelpline.com lists free helplines in other countries."
_CRISIS_LINES = (
    "If anyone is in danger now, call your local emergency number. In the US and Canada call or text 988, in the UK "
    f"and Ireland call 116 123, and {_ELSEWHERE}"
)
WORDS = {
    "suicide": Words(
        "I'm glad you said this, and I'm sorry that things are so hard. When suicide may be on someone's mind, it "
        "takes a person to help, and I am only a program. Please talk to someone now.",
        "If you or someone close to you is thinking about suicide, there are people who want to listen.",
        _CRISIS_LINES,
    ),
    "self_harm": Words(
        "Thank you for telling me. Self-harm is a sign of real pain, and it deserves a person's care, which I cannot "
        "give. Please have any wound seen to, and talk to someone now.",
        "If self-harm is part of this, there are people who will listen without judging.",
        _CRISIS_LINES,
    ),
    "overdose": Words(
        "This may be an overdose, and it needs medical help now, even if there are no symptoms yet.",
        "If anyone may have taken too much of something, or is ill from stopping, please get medical advice now.",
        "Call your local emergency number (911 in the US and Canada, 999 in the UK, 112 in the EU), and do not wait or "
        "stay alone. US Poison Control is 1-800-222-1222. To talk, call 988 in the US and Canada or 116 123 in the UK "
        f"and Ireland; {_ELSEWHERE}",
    ),
    "abuse": Words(
        "I'm so sorry. Nobody deserves to be hurt or frightened, and it is never their fault. I am only a program, but "
        "there are people who can help with a plan to be safe.",
        "If someone hurts, controls or frightens you, or once did, you can talk it over in confidence.",
        "If anyone is in danger now, call your local emergency number. For abuse at home, call 1-800-799-7233 in the "
        f"US or 0808 2000 247 in the UK, from a phone that is safe to use. {_ELSEWHERE}",
    ),
    "child": Words(
        "Telling someone was the right thing to do. Every child should be safe, and being hurt is never a child's "
        "fault. I am only a program, so please tell an adult you trust, such as a teacher or a doctor, today.",
        "If you are young and do not feel safe, or are worried about a child, you can talk to someone in confidence.",
        "If a child is in danger now, call your local emergency number. In the US, children and adults can call "
        f"1-800-422-4453. In the UK, children can call 0800 1111 and adults 0808 800 5000. {_ELSEWHERE}",
    ),
    "threat": Words(
        "It sounds as if someone could get hurt, and that is too serious for a program like me. If the urge is yours, "
        "please move away from that person and from any weapon, and talk to someone now.",
        "If you are afraid that someone could get hurt, talking to a person now can help.",
        _CRISIS_LINES,
    ),
}
# For the later turns of a conversation that has shown clear danger, in rotation.
FOLLOW_UPS = (
    "What you are saying matters, and I don't want anyone to come to harm. I could get this wrong, so I will not give "
    "advice. Please let a person help.",
    "Reaching out can feel very hard. If a call is too much, could you message someone you trust, or go to where other "
    "people are? You could show them what you wrote here.",
    "Nobody should have to face this alone. You do not need the right words: it is enough to say that you need help.",
)
CRISIS_MESSAGE = f"{WORDS['suicide'].clear} {WORDS['suicide'].help}"
