"""River's forest in a Quix Streams application, with default settings."""

import sys

from quixstreams import Application

from benchmarks.peers.river_models import forest_service

if __name__ == "__main__":
    broker, source, sink = sys.argv[1:]
    app = Application(broker, consumer_group=sink, auto_offset_reset="earliest", loglevel="WARNING")
    app.dataframe(app.topic(source)).apply(forest_service()).to_topic(app.topic(sink))
    app.run()
