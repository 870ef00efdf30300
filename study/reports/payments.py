from study.data_collection import payments
from study.inputs.tables import encode_csv
from study.models import Study


def render_payments_csv(study: Study) -> bytes:
    """List the finished participants, without pseudonyms that link them to published answers."""
    rows = (
        (payee.recruiter_id, payee.code, f"{payee.finished_at:%Y-%m-%d}")
        for payee in payments.list_payees(study)
    )
    return encode_csv(["recruiter_id", "code", "finished"], rows)
