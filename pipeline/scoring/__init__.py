"""A stream's models answer a batch of rows, and are calibrated, scored and watched for drift."""
