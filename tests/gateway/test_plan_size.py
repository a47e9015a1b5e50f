from tests.support.client import body


def test_a_plans_results_are_cut_only_when_together_they_pass_the_limit(home):
    home.config["gateway"] = {"max_result_bytes": 9000}
    home.mock("app", ["big"])
    client = home.serve()

    def shown(*sizes):
        calls = [{"id": str(n), "name": "app__big", "inputs": {"times": size}} for n, size in enumerate(sizes)]
        results = body(client.call("use_tool", {"calls": calls}))["results"]
        return [len(entry["result"]["content"][0]["text"]) for entry in results]

    assert shown(7700, 10, 990) == [7700, 10, 990]
    small, large, larger = shown(1000, 5000, 50_000)
    assert small == 1000 and 3000 < large <= 4000 and abs(large - larger) < 10
