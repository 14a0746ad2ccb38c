from airflow.sdk import DAG

from pipelines.airflow import TallyflowOperator


def test_options_are_templated_and_the_dags_own_retries_win():
    with DAG("plain", schedule=None):
        plain = TallyflowOperator(task_id="t", job="average", inputs=["in/{{ ds }}"], day="{{ ds }}", pool="big")
    with DAG("own", schedule=None, default_args={"retries": 1}):
        own = TallyflowOperator(task_id="t", job="average")
    plain.render_template_fields({"ds": "2025-01-02"})
    assert (plain.inputs, plain.options, plain.pool) == (["in/2025-01-02"], {"day": "2025-01-02"}, "big")
    assert (plain.retries, own.retries) == (4, 1)
