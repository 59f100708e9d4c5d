"""A worker, and `check`, with a registry that has contexts and hides which ids exist."""

import orjson

from tests.support.formats import as_avro, avro_record

# In their two contexts both have the id 1, and each would read the other's records.
SCHEMAS = {
    "shop": avro_record(id="string", region="string", amount="int"),
    "bank": avro_record(region="string", id="string", amount="int"),
}


def test_each_topic_has_its_own_context_and_an_unknown_id_stops_nothing(deployment, registry):
    topics = {name: f"{deployment.prefix}.{name}" for name in SCHEMAS}
    registry.otherwise = 403, {"error_code": 403, "message": "Forbidden (missing required ACLs)"}
    registry.served["/subjects"] = [f":.{name}:{topic}-value" for name, topic in topics.items()]
    for name, topic in topics.items():
        schema = SCHEMAS[name]
        registry.served[f"/schemas/ids/1?subject={topic}-value"] = {
            "schema": orjson.dumps(schema).decode()
        }
        rows = ({"id": f"{name}{n}", "region": "north", "amount": n} for n in range(3))
        values = [b"\0\0\0\0\1" + as_avro(schema, row) for row in rows]
        deployment.create_topic(topic)
        deployment.send([b"\0\0\0\0\0\2", *values], topic=topic)
    flags = ["--model=fmm", f"--set=registry.url={registry.url}", "--set=fields.stream=region"]
    flags.append(f"--set=topics.sources={','.join(topics.values())}")

    assert deployment.run("check", *flags).stdout.count("3 are events") == 2
    worker = deployment.worker(*flags)
    ids = {prediction["id"] for prediction in deployment.outputs("predictions", 6)}
    assert ids == {f"{name}{n}" for name in SCHEMAS for n in range(3)}
    letters = deployment.outputs("dead-letters", 2)
    assert ["status 403" in letter["reason"] for letter in letters] == [True, True]
    worker.stop()
