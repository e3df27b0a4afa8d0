from collections import Counter

import numpy as np


def load_reviews(n=400):
    """A fixed corpus of short reviews, in mixed case, and their labels."""
    source = np.random.RandomState(3)
    moods = ["dull awful weak boring flat poor messy slow", "great fine moving sharp fun superb warm rich"]
    filler = ["the", "film", "plot", "was", "and", "cast", "very", "a", "story", "it"]
    labels, texts = source.permutation(n) % 2, []
    for label in labels:
        words = []
        for _ in range(3):
            mood = moods[label if source.random() < 0.85 else 1 - label].split()
            i = source.randint(8)
            words += [filler[i], filler[i + 2], mood[(i + source.randint(2)) % 8]]
        texts.append(" ".join(words).upper() if source.random() < 0.4 else " ".join(words))
    return texts, labels


class Tokenizer:
    def __init__(self, texts, max_words=30):
        counts = Counter(word for line in texts for word in self.split(line))
        words = [word for word, _ in counts.most_common(max_words)]
        self.index = {word: i for i, word in enumerate(["<unk>", *words])}

    def __len__(self):
        return len(self.index)

    def split(self, line):
        return line.lower().split()

    def encode(self, line, max_length=64):
        return [self.index.get(word, 0) for word in self.split(line)][:max_length]

    def bag_of_words(self, texts):
        return np.array([np.bincount(self.encode(line), minlength=len(self)) for line in texts], dtype=float)
