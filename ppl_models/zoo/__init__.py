"""The zoo: declarations only. The first line of each docstring tells the model's story."""

from ppl_models.zoo.basic import author_topic, lda, mixture_of_unigrams, plsa
from ppl_models.zoo.blog import background_comment_lda, comment_lda, cross_site_comment_lda, link_lda
from ppl_models.zoo.bursty import special_words_lda
from ppl_models.zoo.conversation import content_model, conversation_model
from ppl_models.zoo.dated import topics_over_time
from ppl_models.zoo.dynamic import dynamic_topics
from ppl_models.zoo.embedded import embedding_flow
from ppl_models.zoo.factorisation import poisson_factorisation
from ppl_models.zoo.flow import group_topic_flow, topic_flow
from ppl_models.zoo.flow_variants import background_topic_flow, mixed_topic_flow, stance_topic_flow
from ppl_models.zoo.forum import forum_lda
from ppl_models.zoo.guided import labelled_lda, seeded_lda
from ppl_models.zoo.hierarchical import hdp, pachinko
from ppl_models.zoo.linked import correspondence_lda, link_plsa_lda, supervised_lda
from ppl_models.zoo.people import author_recipient, blockmodel
from ppl_models.zoo.prevalence import asymmetric_lda, correlated_topics, dmr, structural_topics

__all__ = [
    "asymmetric_lda",
    "author_recipient",
    "author_topic",
    "background_comment_lda",
    "background_topic_flow",
    "blockmodel",
    "comment_lda",
    "content_model",
    "conversation_model",
    "correlated_topics",
    "correspondence_lda",
    "cross_site_comment_lda",
    "dmr",
    "dynamic_topics",
    "embedding_flow",
    "forum_lda",
    "group_topic_flow",
    "hdp",
    "labelled_lda",
    "lda",
    "link_lda",
    "link_plsa_lda",
    "mixed_topic_flow",
    "mixture_of_unigrams",
    "pachinko",
    "plsa",
    "poisson_factorisation",
    "seeded_lda",
    "special_words_lda",
    "stance_topic_flow",
    "structural_topics",
    "supervised_lda",
    "topic_flow",
    "topics_over_time",
]
