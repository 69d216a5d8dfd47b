import codecs
import io
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from asched_services.manifests import InputError, read, read_one

POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "web", "annotations": {"note": "Zoë's\ntwo lines 🙂\n"}},
    "spec": {"containers": [{"name": "app", "image": "nginx:1.27"}]},
}
NODE = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "edge-7"}}
YAML = """\
apiVersion: v1
kind: Pod
metadata:
  name: web
  annotations:
    note: |
      Zoë's
      two lines 🙂
spec:
  containers:
  - {name: app, image: "nginx:1.27"}
---
apiVersion: v1
kind: Node
metadata: {name: edge-7}
"""
LIST = {"apiVersion": "v1", "items": [POD, NODE], "kind": "List"}
BOTH = (POD, NODE)
FORMATS = {
    "YAML": YAML,
    "YAML dump": yaml.safe_dump(LIST, allow_unicode=True),
    "YAML in flow style": yaml.safe_dump(LIST, default_flow_style=True, explicit_start=True),
    "Helm's empty documents": f"---\n# Source: chart/a.yaml\n---\n\n---\n{YAML}---\nnull\n...\n---\n",
    "JSON dump": json.dumps(LIST, indent="\t", ensure_ascii=False),
    "JSON array": json.dumps(BOTH),
    "JSON Lines": "\n\n".join(json.dumps(manifest) for manifest in BOTH) + "\n",
    "concatenated JSON": "".join(json.dumps(manifest, indent=2) for manifest in BOTH),
    "JSON between YAML's dashes": "".join(f"---\n{json.dumps(each, ensure_ascii=False)}\n" for each in BOTH),
    "lists in a list": json.dumps({"kind": "List", "items": [LIST, None]}),
}
SAVES = {
    "UTF-8": str.encode,
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "PowerShell": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
}


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(content, name="in.yaml"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save


def manifests(*paths):
    return [document.manifest for document in read(paths)]


def refusal(path, reader=lambda path: read([path])):
    with pytest.raises(InputError) as caught:
        reader(path)
    return str(caught.value)


@pytest.mark.parametrize("saved", SAVES)
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_reads_the_same_however_it_was_saved(save, form, saved):
    assert manifests(save(SAVES[saved](FORMATS[form]))) == [POD, NODE]


@pytest.mark.parametrize("text", [f"{YAML}---\n", FORMATS["JSON Lines"], FORMATS["concatenated JSON"]])
def test_a_bom_inside_files_joined_with_cat_is_named(save, text):
    assert "a byte order mark is inside the file" in refusal(save(text.encode("utf-8-sig") * 2))


@pytest.mark.parametrize("saved", SAVES)
@pytest.mark.parametrize("form", ["YAML", "YAML dump", "JSON dump", "concatenated JSON"])
def test_a_fields_line_is_found_however_the_file_was_saved(save, form, saved):
    line = next(number for number, text in enumerate(FORMATS[form].splitlines(), 1) if "edge-7" in text)
    _, node = read([save(SAVES[saved](FORMATS[form]))])
    assert node.source.of_field("metadata.name").line == line


def test_a_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(YAML.encode("utf-16"))))
    assert [(d.manifest, str(d.source)) for d in read(["-"])] == [(POD, "<stdin>:1"), (NODE, "<stdin>:13")]


def test_a_folder_is_read_by_name_at_any_depth_without_hidden_or_other_files(save):
    for name in ("z.yml", "a/b.JSON", "b.jsonl", "README.md", "._z.yml", ".git/c.yaml"):
        save(json.dumps(NODE), f"fleet/{name}")
    files = [document.source.file for document in read(["fleet"])]
    assert files == ["fleet/a/b.JSON", "fleet/b.jsonl", "fleet/z.yml"]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("# comment\nkind: A\n---\n\nkind: B\n", [2, 5]),
        ("items:\n- kind: A\n  items: [{}]\n- kind: B\nkind: List\n", [2, 4]),
        ("- kind: A\n\n- kind: B\n", [1, 3]),
        ('{"kind": "A"}\n\n{"kind":\n"B"}{"kind": "C"}', [1, 3, 4]),
        ('[{"kind": "A"},\n{"kind": "A"}, null,\n{"kind": "A"}]', [1, 2, 3]),
        ('{"items": [\n{"kind": "A"},\n\n{"kind": "B"}], "kind": "List"}', [2, 4]),
    ],
)
def test_each_document_and_list_item_knows_its_line(save, text, lines):
    assert [document.source.line for document in read([save(text)])] == lines


def test_items_without_a_kind_take_it_from_their_list(save):
    listed = {"apiVersion": "v1", "kind": "NodeList", "items": [{"metadata": {"name": "edge-7"}}, POD]}
    assert manifests(save(json.dumps(listed))) == [NODE, POD]


@pytest.mark.parametrize("text", ["[]", "kind: List\nitems: []", '{"kind":"PodList","items":null}'])
def test_empty_lists_hold_no_documents(save, text):
    assert manifests(save(text)) == []


@pytest.mark.parametrize("text", ["", " \n", "\ufeff", "# nothing\n", "---\n---\n", "null"])
def test_an_empty_file_is_refused_even_beside_others(save, text):
    with pytest.raises(InputError, match=r"^empty\.yaml: holds no manifest$"):
        manifests(save(YAML), save(text, "empty.yaml"))


def test_an_empty_file_in_a_folder_is_an_error_only_if_all_are_empty(save):
    save("# switched off", "chart/a.yaml")
    assert refusal("chart") == "chart: holds no manifest"
    save(YAML, "chart/b.yaml")
    warnings = []
    assert len(read(["chart"], warnings.append)) == 2
    assert list(map(str, warnings)) == ["chart/a.yaml: holds no manifest"]


def test_watch_events_and_unrelated_kinds_pass_through(save):
    event = {"type": "DELETED", "object": POD}
    others = [{"kind": "AllowList", "spec": {"hosts": []}}, {"kind": "Secret", "type": "Opaque"}]
    text = "\n".join(json.dumps(value) for value in (event, {"kind": "PodList", "items": [event]}, *others))
    assert manifests(save(text)) == [event, event, *others]


@pytest.mark.parametrize(
    ("written", "seen"),
    [
        ("2024-01-02", "2024-01-02"),
        ("2024-01-02T03:04:05Z", "2024-01-02T03:04:05Z"),
        ("12:30", "12:30"),
        ("1.2.3", "1.2.3"),
        ("256m", "256m"),
        ("12e45678", "12e45678"),
        ("=", "="),
        ("._5", "._5"),
        ("<<", "<<"),
        ("nO", "nO"),
        ("'12'", "12"),
        ("!!str 12", "12"),
        ("!!binary aGk=", "hi"),
        ("129e6", 129_000_000),
        ("2.0", 2),
        ("0.5", 0.5),
        (".5", 0.5),
        ("1_000", 1000),
        ("0644", 420),
        ("0o17", 15),
        ("089", 89),
        ("-0x1F", -31),
        ("9007199254740993", 2**53 + 1),
        ("!!int '7'", 7),
        ("y", True),
        ("Off", False),
    ],
)
def test_a_bare_scalar_is_what_kubernetes_would_see(save, written, seen):
    value = read_one(save(f"value: {written}")).manifest["value"]
    assert (value, type(value)) == (seen, type(seen))


def test_whole_numbers_in_json_are_integers_however_they_are_spelled(save):
    assert repr(read_one(save('{"a": [2.0, 129e6, 0.5]}')).manifest) == "{'a': [2, 129000000, 0.5]}"


def test_keys_are_always_text(save):
    assert read_one(save("8080: a\non: b\n1.5: c")).manifest == {"8080": "a", "true": "b", "1.5": "c"}


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_a_null_field_is_unset_and_a_null_label_is_empty(save, dump):
    written = {"kind": "Pod", "metadata": {"uid": None, "labels": {"worker": None}}, "spec": {"c": [{"env": None}]}}
    seen = {"kind": "Pod", "metadata": {"labels": {"worker": ""}}, "spec": {"c": [{}]}}
    assert manifests(save(dump(written))) == [seen]


def test_merged_fields_give_way_to_written_ones_and_to_earlier_merges(save):
    text = "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {<<: [*a, *b], p: 3}"
    assert read_one(save(text)).manifest["c"] == {"p": 3, "q": 1, "r": 2}


def test_an_alias_is_a_copy(save):
    document = read_one(save("a: &a {list: [1]}\nb: *a")).manifest
    document["a"]["list"].append(2)
    assert document["b"] == {"list": [1]}


def test_a_key_may_be_repeated_with_the_same_value(save):
    assert read_one(save("labels: {app: web, app: web}")).manifest == {"labels": {"app": "web"}}


def bomb(first, pattern):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {pattern.replace('@', f'*a{n}')}\n" for n in range(60))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(bomb("[lol]", "[@, @, @, @, @, @, @, @, @]"), id="lists"),
        pytest.param(bomb("{k: v}", "{p: {<<: @}, q: {<<: @}}"), id="merges"),
        pytest.param(f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]", id="one long string"),
    ],
)
def test_an_alias_bomb_is_refused(save, text):
    assert "aliases expand to far more data than the file holds" in refusal(save(text))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("kind: Pod\nspec:\n\tcontainers: []", "in.yaml:3: not valid YAML: found character that cannot start"),
        ("kind: Pod\nname: 'web\n\n", "quoted scalar that starts on line 2"),
        ("kind: Pod\nname: \x00", "in.yaml:2: not valid YAML: control characters"),
        ("kind: Pod\nname: Zoë".encode("cp1252"), "in.yaml:2: not valid YAML: incomplete UTF-8"),
        ('{"kind": "Pod",\n"name": "Zoë"}'.encode("cp1252"), "in.yaml:2: not UTF-8 text"),
        (YAML.encode("utf-16-le"), "in.yaml:1: not valid YAML: control characters are not allowed; save the file as"),
        (
            '{"kind": "List", "items": [\n{"kind": "A"},\n{"a": 1, "a": 2},\n{}]}',
            "in.yaml:3: the key 'a' appears twice",
        ),
        ('{"kind": "A"}\n{"kind": "A",\n"cpu": NaN\n}', "in.yaml:3: not valid JSON: NaN"),
        ("{kind: Pod}", "at column 2; if the file is YAML, put a line '---' at its top"),
        ("kind: Pod\nkind: Node", "in.yaml:2: the key 'kind' appears twice with different values; is a '---' missing"),
        ('\n{"kind": "Pod", "spec": {"a": 1, "a": 2}}', "in.yaml:2: the key 'a' appears twice"),
        ("kind: Pod\nname: {{ .Values.name }}", "in.yaml:2: a key is a mapping or a list; is this a template"),
        ("kind: Pod\nspec: &a [*a]", "in.yaml:2: the alias *a names no finished anchor"),
        ("kind: &a Pod\n---\nkind: *a", "in.yaml:3: the alias *a names no finished anchor"),
        ("kind: Pod\n<<: 3", "in.yaml:2: '<<' takes a mapping"),
        ("kind: Pod\ncpu: .inf", "in.yaml:2: .inf is not a number"),
        ("kind: !!python/name:os.getcwd ''", "in.yaml:1: unknown tag !!python/name:os.getcwd"),
        ("kind: Pod\n---\nhello", 'in.yaml:3: expected a mapping with apiVersion and kind, but found "hello"'),
        ("kind: List\nitems:\n- kind: Pod\n- metadata: {}", "in.yaml:4: kind: expected the name of a kind"),
        ("apiVersion: v1\nitems:\n- kind: Pod", "in.yaml:1: kind: expected the name of a kind"),
        ("kind: pod", 'in.yaml:1: kind: expected the name of a kind, such as Pod or List, but found "pod"'),
        ('{"kind": "List ", "items": []}', 'but found "List "'),
        ("kind: Statefulset", "in.yaml:1: kind: Statefulset is spelled StatefulSet"),
        ("kind: LIST\nitems: []", "in.yaml:1: kind: LIST is spelled List"),
        ("kind: List\nitems: {a: b}", "in.yaml:1: items: expected a list"),
        (
            '{"kind": "Pod"}\n{"kind": "Pod"}\n{"kind" "Pod"}',
            "in.yaml:3: not valid JSON: Expecting ':' delimiter at column 9",
        ),
        ('{"kind": "Pod"}\n{"kind": "Pod"', "in.yaml:2: not valid JSON: the file ends early"),
        pytest.param("a: " + "[" * 500 + "]" * 500, "in.yaml:1: nested more than 200 levels", id="deep YAML"),
        pytest.param("[" * 100_000, "in.yaml:1: nested more than 200 levels", id="deep JSON"),
    ],
)
def test_bad_input_is_refused_with_its_file_line_and_cause(save, content, message):
    assert message in refusal(save(content))


@pytest.mark.parametrize("text", ['{"kind": "Pod", /* new */ "spec": {}}', '{"kind": "Pod", "cpu": NaN}'])
def test_a_broken_json_file_is_not_taken_for_yaml(save, text):
    assert refusal(save(text, "in.json")).startswith("in.json:1: not valid JSON")


def test_a_missing_file_and_a_folder_without_manifests_are_refused(save):
    save("", "fleet/README.md")
    assert refusal("absent.yaml") == "absent.yaml: cannot be read: No such file or directory"
    assert refusal("fleet").startswith("fleet: the folder holds no file that ends in .yaml")


def test_errors_carry_no_terminal_escapes(save):
    assert refusal(save("kind: !a%1B b", "\x1b[2J.yaml")).startswith(r"\x1b[2J.yaml:1: unknown tag !a\x1b;")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("---\n# nothing\n", "in.yaml: the file is empty"),
        ("a: 1\n---\nb: 2", "in.yaml:3: expected one document, but a second starts here"),
        ("- a", "in.yaml:1: expected a mapping with apiVersion and kind, but found a list"),
    ],
)
def test_a_configuration_is_exactly_one_mapping(save, text, message):
    assert refusal(save(text), read_one) == message


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\ufeff"), max_size=8)
VALUES = st.recursive(
    TEXT | st.booleans() | st.integers(-(2**63), 2**63),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=10,
)


@settings(deadline=None)
@given(value=VALUES)
def test_whatever_is_written_with_quotes_reads_back_unchanged(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "round-trip"
    manifest = {"kind": "Thing", "items": value, "again": value}
    for text in (json.dumps(manifest), yaml.safe_dump(manifest, default_style='"')):
        path.write_text(text, encoding="utf-8")
        assert manifests(str(path)) == [manifest]
