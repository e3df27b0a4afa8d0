import random

import lib as ml
import numpy as np

SEED = 0
random.seed(SEED)
np.random.seed(SEED)

texts, labels = ml.text.load_reviews(500)
x = ml.text.Tokenizer(texts).bag_of_words(texts)
loader = ml.data.DataLoader(x[:300], np.arange(300), batch_size=20, shuffle=True)
model = ml.nn.mlp(x.shape[1], 12, 2)
optimizer = ml.optim.Adam(model.parameters(), lr=0.004)

print("============================= Training pipeline =============================")
print("E    #       LOSS TEXTCAT  CATS_SCORE  SCORE   FIRST DOCS")
print("---  ------  ------------  ----------  ------  ----------")
for epoch in range(6):
    total, seen = 0.0, []
    for docs, ids in loader:
        optimizer.zero_grad()
        loss, grad = ml.nn.cross_entropy(model(docs), labels[ids])
        model.backward(grad)
        optimizer.step()
        total += loss
        seen += ids.tolist()
    score = ml.metrics.accuracy(labels[300:], model(x[300:]).argmax(axis=1))
    print(f"{epoch:3d}  {optimizer.t:6d}  {total:12.2f}  {100 * score:10.2f}  {score:6.2f}  {seen[:4]}")
