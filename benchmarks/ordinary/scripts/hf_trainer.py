import time

import lib as ml

config = {"seed": 42, "learning_rate": 5e-3, "weight_decay": 0.1, "num_train_epochs": 6, "batch_size": 16}
ml.manual_seed(config["seed"])

texts, labels = ml.text.load_reviews(500)
features = ml.text.Tokenizer(texts[:300]).bag_of_words(texts)
model = ml.nn.mlp(features.shape[1], 16, 2, dropout=0.1)
optimizer = ml.optim.Adam(model.parameters(), config["learning_rate"], weight_decay=config["weight_decay"])
trainer = ml.Trainer(model, optimizer, report="dicts")

print("***** Running training *****")
print("  Num examples = 300")
print(f"  Num Epochs = {config['num_train_epochs']}")
start, held_out = time.time(), (features[300:], labels[300:])
trainer.fit(features[:300], labels[:300], held_out, config["num_train_epochs"], config["batch_size"])
print({"train_runtime": round(time.time() - start, 4)})

loss, accuracy = trainer.evaluate(*held_out)
print("***** eval metrics *****")
for key, value in {"eval_accuracy": accuracy, "eval_loss": loss, "eval_samples": 200}.items():
    print(f"  {key:<18} = {round(value, 4):>10}")
