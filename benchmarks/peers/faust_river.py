"""River's forest in a stock Faust agent."""

from benchmarks.peers.river_models import forest_service
from benchmarks.peers.stock_faust import run

if __name__ == "__main__":
    run(forest_service())
