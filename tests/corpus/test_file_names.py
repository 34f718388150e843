import ppl_models as ppl
from tests.analysis.planted import threads


def test_a_corpus_knows_its_files_only_if_all_of_its_words_came_from_them(tmp_path):
    messages = threads([[0.5, 0.5]] * 4)
    messages[:8].write_parquet(tmp_path / "old.parquet")
    corpus = ppl.Corpus.from_messages(tmp_path.glob("*.parquet"), stop_words=False)
    assert corpus.contents.files == ("old.parquet",)
    assert not ppl.simulate("lda", corpus, num_topics=2).contents.files
    mixed = ppl.Corpus.from_messages([tmp_path / "old.parquet", messages[8:]], stop_words=False)
    assert not mixed.contents.files
