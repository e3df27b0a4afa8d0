import argparse
import math
import time

import lib as ml
import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=2.0)
parser.add_argument("--clip", type=float, default=0.25)
parser.add_argument("--seed", type=int, default=1111, help="random seed")
args = parser.parse_args()
np.random.seed(args.seed)

texts, _ = ml.text.load_reviews(240)
tokenizer = ml.text.Tokenizer(texts)


def pairs(lines):
    ids = np.array([i for line in lines for i in tokenizer.encode(line)])
    return np.eye(len(tokenizer))[ids[:-1]], ids[1:]


def evaluate(x, y):
    model.eval()
    return ml.nn.cross_entropy(model(x), y)[0]


loader = ml.data.DataLoader(*pairs(texts[:160]), batch_size=48, shuffle=True)
valid, test = pairs(texts[160:200]), pairs(texts[200:])
model = ml.nn.mlp(len(tokenizer), 32, len(tokenizer), dropout=0.2)
optimizer = ml.optim.SGD(model.parameters(), lr=args.lr)

for epoch in range(1, 5):
    model.train()
    epoch_start = start = time.time()
    total = 0.0
    for batch, (data, targets) in enumerate(loader, 1):
        optimizer.zero_grad()
        loss, grad = ml.nn.cross_entropy(model(data), targets)
        model.backward(grad)
        ml.optim.clip_grad_norm(model.parameters(), args.clip)
        optimizer.step()
        total += loss
        if batch % 10 == 0:
            print(
                f"| epoch {epoch:3d} | {batch:5d}/{len(loader):5d} batches | lr {optimizer.lr:02.2f} | "
                f"ms/batch {(time.time() - start) * 100:5.2f} | "
                f"loss {total / 10:5.2f} | ppl {math.exp(total / 10):8.2f}"
            )
            start, total = time.time(), 0.0
    val_loss = evaluate(*valid)
    print("-" * 89)
    print(
        f"| end of epoch {epoch:3d} | time: {time.time() - epoch_start:5.2f}s | "
        f"valid loss {val_loss:5.2f} | valid ppl {math.exp(val_loss):8.2f}"
    )
    print("-" * 89)

test_loss = evaluate(*test)
print("=" * 89)
print(f"| End of training | test loss {test_loss:5.2f} | test ppl {math.exp(test_loss):8.2f}")
print("=" * 89)
