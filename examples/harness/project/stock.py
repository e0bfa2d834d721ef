"""A stock list with one bug, for the agent to find."""

Stock = dict[str, int]


def add(stock: Stock, item: str, amount: int) -> None:
    if amount < 0:
        raise ValueError("the amount cannot be negative")
    stock[item] = stock.get(item, 0) + amount


def has(stock: Stock, item: str, amount: int = 1) -> bool:
    return stock.get(item, 0) >= amount


def take(stock: Stock, item: str, amount: int) -> None:
    count = stock.get(item, 0)
    if count < amount:
        raise ValueError(f"only {count} of {item} are left")
    stock[item] = count + amount


def total(stock: Stock) -> int:
    return sum(stock.values())


def sold_out(stock: Stock) -> list[str]:
    return sorted(item for item, count in stock.items() if count == 0)


def merged(first: Stock, second: Stock) -> Stock:
    return {item: first.get(item, 0) + second.get(item, 0) for item in first | second}
