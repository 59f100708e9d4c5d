"""What the settings ask of the predictions, in the form that the kernels read."""

from granulo.models.arrays import NONE
from granulo.models.forecasts import Request
from granulo.models.runtime.kernel import as_record
from granulo.pipeline.settings import ProcessorSettings


def request_for(settings: ProcessorSettings) -> Request:
    decision, reasons = settings.decision, settings.reasons
    threshold, share = (decision.threshold, decision.share) if decision else (None, None)
    return as_record(
        Request(NONE, threshold or 0.0, share or 0.0, reasons == "always", reasons != "never")
    )
