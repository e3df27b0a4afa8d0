import argparse

import lib as ml


def train(args, model, loader, optimizer, epoch):
    model.train()
    for i, (data, target) in enumerate(loader):
        optimizer.zero_grad()
        loss, grad = ml.nn.cross_entropy(model(data), target)
        model.backward(grad)
        optimizer.step()
        if i % args.log_interval == 0:
            done = f"{i * len(data)}/{len(loader.x)} ({100 * i / len(loader):.0f}%)"
            print(f"Train Epoch: {epoch} [{done}]\tLoss: {loss:.6f}")


def evaluate(model, data, target):
    model.eval()
    output = model(data)
    loss, _ = ml.nn.cross_entropy(output, target)
    correct, n = (output.argmax(axis=1) == target).sum(), len(target)
    print(f"\nTest set: Average loss: {loss:.4f}, Accuracy: {correct}/{n} ({100 * correct / n:.0f}%)\n")


def main():
    parser = argparse.ArgumentParser(description="Digits example")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--gamma", type=float, default=0.7)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--log-interval", type=int, default=5)
    args = parser.parse_args()
    ml.manual_seed(args.seed)

    loader = ml.data.DataLoader(*ml.data.load_digits(), batch_size=32, shuffle=True)
    held_out = ml.data.load_digits(train=False)
    model = ml.nn.mlp(64, 32, 10, dropout=0.5)
    optimizer = ml.optim.Adam(model.parameters(), lr=args.lr)
    scheduler = ml.optim.StepLR(optimizer, step_size=1, gamma=args.gamma)
    for epoch in range(1, args.epochs + 1):
        train(args, model, loader, optimizer, epoch)
        evaluate(model, *held_out)
        scheduler.step()


if __name__ == "__main__":
    main()
