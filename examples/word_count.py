import re

from pipelines import Job, Sum

WORD = re.compile(r"\w+(?:'\w+)*")


def mapper(line):
    for word in WORD.findall(line.lower()):
        yield word, 1


job = Job(name="word_count", description="How often each word occurs", mapper=mapper, measures={"count": Sum("value")})
