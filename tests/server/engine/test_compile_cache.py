from tests.support.engines import AS_ON_GPU, Mode, engine_in, fresh_prompt
from tests.support.tiny import make_artifact


def test_cached_graph_is_reused_only_while_the_editor_is_unchanged(tmp_path, checkpoint):
    mode = Mode("llama", AS_ON_GPU, {"VLLM_CACHE_ROOT": str(tmp_path / "cache")})

    def serve_from_cache(artifact):
        with engine_in(mode, tmp_path, checkpoint, {"a": artifact}) as engine:
            engine.check(fresh_prompt(9), strength=2)
            engine.check(fresh_prompt(9))
            return "Directly load" in engine.server.log.read_text()

    first = make_artifact(tmp_path / "a", checkpoint, seed=1)
    assert [serve_from_cache(first), serve_from_cache(first)] == [False, True]
    sites = ["model.layers.1.mlp", "model.layers.2.mlp"]
    retrained = make_artifact(tmp_path / "a", checkpoint, seed=2, sites=sites, alpha=0.6)
    assert not serve_from_cache(retrained)
