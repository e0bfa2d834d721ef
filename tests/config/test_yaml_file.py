"""A definition file means what YAML says that it means."""

from ruamel.yaml import YAML

from abplatform.config.yaml_file import YamlFile


def test_a_value_can_merge_several_mappings(tmp_path):
    text = (
        "variants:\n"
        "  a: {value: &a {model: small, turns: 3}}\n"
        "  b: {value: &b {model: large, cache: true}}\n"
        "  c: {value: {<<: [*a, *b], turns: 5}}\n"
    )
    (path := tmp_path / "test.yaml").write_text(text)
    data = YamlFile(path).data
    assert data == YAML(typ="safe", pure=True).load(text)
    assert data["variants"]["c"]["value"] == {"model": "small", "turns": 5, "cache": True}
