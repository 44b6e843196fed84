"""The link prediction demo, and the edge lists that it reads."""

import re

import pytest

import edge_lists
import link_prediction
from common import InputError

TRIANGLE = [("a", "b"), ("b", "c"), ("c", "a")]


def read(tmp_path, text, **options):
    (path := tmp_path / "edges.txt").write_bytes(text.encode() if isinstance(text, str) else text)
    found = edge_lists.read(path, **options)
    return [(found.names[source], found.names[target]) for source, target in found.edges.T]


@pytest.mark.parametrize(
    "text",
    [
        "a,b\nb,c\nc,a",
        "Source\tTarget\r\na\tb\r\n\r\nb\tc\r\nc\ta\r\n",
        "user;friend;weight\na;b;1,5\nb;c;2\nc;a;3\n;;\n",
        ",to,from\n0,b,a\n1,c,b\n2,a,c\n",
        "# A graph\n%\na  b \nb c\n c a\n",
        '"a", "b"\n"b", "c"\n"c", "a"\n'.encode("utf-16"),
        "a;b;0,1\nb;c;0,2\nc;a;1,5\n",
        "a b 0,1\nb c 0,2\nc a 1,5\n",
        "a | b\nb | c\nc | a\n",
        "a,\tb\nb,\tc\nc,\ta\n",
        "sep=;\na;b;x,y\nb;c;x,y\nc;a;x,y\n",
        "My graph\nExported,today\n\nsource,target\na,b\nb,c\nc,a\n",
        "My graph,\nuser,friend\na,b\nb,c\nc,a\n",
        "people,people,tie\nuser,friend,weight\na,b,1\nb,c,2\nc,a,3\n",
        "source,target,weight\nname,name,kg\na,b,1\nb,c,2\nc,a,3\n",
        'a,b\n# not "this, one\nb,c\nc,a\n',
        "source,target\na,b\n\ufeffSource,Target\nb,c\nc,a\n",
        "user,friend\na,b\nuser,friend\nb,c\nc,a\n",
        ",0,1\n0,a,b\n1,b,c\n,0,1\n0,c,a\n",
        ",a,b\n,b,c\n,c,a\n",
        "a b x,y\nb c x,z\nc a x,y\n",
        "a b\n   \nb\tc\nc a\n",
        "when,user,friend\n2024-01-10,a,b\n2024-01-11,b,c\n2024-02-01,c,a\n",
        "a,b,\nb,c,a remark\nc,a,\n",
        "a,b\nb,c\nc,a\n".encode("utf-16-be"),
    ],
)
def test_ways_to_write_one_graph(text, tmp_path):
    assert read(tmp_path, text) == TRIANGLE


def test_names_are_text(tmp_path):
    text = '#ml,"Doe, J."\n007,7\nNA,#ml\n'
    assert read(tmp_path, text) == [("#ml", "Doe, J."), ("007", "7"), ("NA", "#ml")]
    assert read(tmp_path, "New York\tSão Paulo\nSão Paulo\t1\n")[0] == ("New York", "São Paulo")


def test_marks_within_names(tmp_path):
    cities = [("New York", "Los Angeles"), ("Los Angeles", "New York")]
    assert read(tmp_path, "New York|Los Angeles\nLos Angeles|New York\n") == cities
    assert read(tmp_path, "New York,Los\xa0Angeles\nLos Angeles,New York\n") == cities
    people, text = [("Smith, J", "Doe, A")], "Smith, J;Doe, A\n"
    assert read(tmp_path, text, delimiter="semicolon") == people
    assert read(tmp_path, "from;to\n" + text * 20) == people * 20
    assert read(tmp_path, text + "Doe, A;Cher\n")[:1] == people
    assert read(tmp_path, text + "Doe, A;Lee, B\n")[:1] == people
    assert read(tmp_path, 'a,"b\nc"\n') == [("a", "b\nc")]


def test_two_kinds_of_node_share_no_name(tmp_path):
    pairs = [(f"user {n % 4}", f"film {n % 5}") for n in range(20)]
    for line in (
        "{},{},4\n",
        "{};{};3,5\n",
        "{} | {}\n",
        '"{}" "{}" 3,5\n',
        "{}\t{}\t2024-01-10 10:00\n",
    ):
        assert read(tmp_path, "".join(line.format(*pair) for pair in pairs)) == pairs


def test_a_code_page_gives_the_same_graph_named_or_not(tmp_path):
    data = "Zoë,Zoé\nZoé,Ann\n".encode("cp1252")
    assert read(tmp_path, data, encoding="cp1252") == [("Zoë", "Zoé"), ("Zoé", "Ann")]
    found = edge_lists.read(tmp_path / "edges.txt")
    assert found.edges.tolist() == [[0, 1], [1, 2]] and "--encoding" in found.notes[1]


def test_the_skipped_lines_are_listed(tmp_path):
    read(tmp_path, 'A title\n# note\nfrom,to,why\na,b,"x\ny"\n\nFrom,To,Why\nb,a,z\n')
    assert edge_lists.read(tmp_path / "edges.txt").notes[-1].endswith(": 1, 2, 7")


def test_columns_and_the_notes_on_them(tmp_path):
    assert read(tmp_path, ",0,1\n0,5,6\n") == [("5", "6")]
    assert edge_lists.read(tmp_path / "edges.txt").notes[0] == (
        "Delimiter: comma; columns 2 ('0') and 3 ('1'); the first edge is from '5' to '6'"
    )
    assert read(tmp_path, "1:2:3\n", delimiter=":", columns=[3, 1]) == [("3", "1")]
    for options in ({"columns": [0, 1]}, {"columns": [1, 3]}, {"delimiter": "::"}):
        with pytest.raises(InputError, match="must be"):
            read(tmp_path, "1,2\n", **options)


def test_the_guess_about_a_header_can_be_overruled(tmp_path):
    assert read(tmp_path, "x,y\na,b\n") == [("a", "b")]
    assert read(tmp_path, "x,y\na,b\n", has_header=False) == [("x", "y"), ("a", "b")]
    assert read(tmp_path, "n7,n8\nn1,n2\n") == [("n7", "n8"), ("n1", "n2")]
    assert read(tmp_path, "0,1\n2,3\n") == [("0", "1"), ("2", "3")]
    assert read(tmp_path, "0,1\n2,3\n", has_header=True) == [("2", "3")]


@pytest.mark.parametrize(
    "text, message",
    [
        ("a,b\n\nb\n", "line 1 has 2 fields, but line 3 has 1"),
        ("a,b\nDoe, J.,a\n", "line 2 has 3 fields, but line 1 has 2"),
        ("a,b\n" * 200 + "Doe, J.,a\n", "line 201 has 3 fields"),
        ("New York Rome\nRome Oslo\nOslo Rome\n", "line 1 has 3 fields, but line 2 has 2"),
        ('a,"b\nb,c\nc,"a\nd,a\n', "line 1 .* quotes"),
        ("NaN,2\n" + "1,2\n" * 10, "line 1 has 'NaN'"),
        ("".join(f"x{n},{n},{n + 1}\n" for n in range(5, 20)), "columns 2 and 3 share.*--columns"),
        ("# note\na,b\nb,\n", "line 3 .* empty name"),
        ('a,b\n"b,c\nc,a\n', "line 2 .* quotes"),
        ("a:b\n", "'a:b' has one field.*--delimiter"),
        ("Smith, J;Doe, A\nKim, C;Lee, B\n", "--delimiter comma or --delimiter semicolon"),
        ("a b x,y\nc d x,z\n", "--delimiter comma or --delimiter space"),
        ("people,people\nuser,friend\na,b\nb,a\n", "lines 1 and 2 .* titles"),
        ("a,b\nb,c\nsource,target\nc,a\n", "line 3 .* header"),
        ("source,target\na,b\nto,from\nc,a\n", "line 3 .* header"),
        ("a,b\nb,a # back\n", "line 2 .* comment"),
        ("1,2\n" * 10 + "Total,10\n", "line 11 .* numbers"),
        ("".join(f"0.{n}5,{n % 4},{n % 3}\n" for n in range(10)), "column 1 .* weights"),
        ("1,2.0\n2,1.0\n", "line 1 .* 2.0, but there is also 2"),
        ("a -> b\nb -> a\n" * 5, "column 2 .* always '->'"),
        ("".join(f"{n},5,{n % 3}\n" for n in range(10)), "column 1 .* index.*--columns"),
        ("source,target\n", "no edges"),
        ("\n", "no edges"),
        (b"PK\3\4\24\0\0\0\xe9,a\n", "not plain text"),
    ],
)
def test_a_bad_list_names_its_line_or_its_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("nodes, message", [(4, "at least 20"), (9, "every node links")])
def test_graphs_with_nothing_to_predict(nodes, message, tmp_path):
    lines = [f"{a},{b}\n" for a in range(nodes) for b in range(nodes)]
    (path := tmp_path / "edges.csv").write_text("".join(lines))
    with pytest.raises(InputError, match=message):
        link_prediction.main(["--edges", str(path)])


@pytest.mark.slow
def test_it_finds_the_communities_of_an_edge_list(tmp_path, capsys):
    lines = [f"node {a}\tnode {b}\n" for a, b in link_prediction.communities(20, 20, 10).T]
    (path := tmp_path / "edges.tsv").write_text("from\tto\n" + "".join(lines))
    link_prediction.main(["--edges", str(path), "--epochs", "4", "--plot", str(tmp_path / "p.png")])
    assert float(re.search(r"held-out edges: ([\d.]+)", capsys.readouterr().out)[1]) > 0.85
