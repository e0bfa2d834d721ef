python3 -B -c '
import stock
shelf = {"nails": 5}
stock.take(shelf, "nails", 2)
assert shelf == {"nails": 3}, shelf'
