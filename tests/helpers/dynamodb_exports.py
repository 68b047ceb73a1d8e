"""The objects of a DynamoDB export to S3."""

import base64
import gzip
import hashlib
import json


def format_ndjson(records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)


def make_export(directory, files, **summary):
    """The objects of an export whose data is in `directory`, by key."""
    bodies = [gzip.compress(format_ndjson(records).encode()) for records in files]
    listed = [
        {
            "dataFileS3Key": f"p/AWSDynamoDB/{directory}/{i}.json.gz",
            "itemCount": len(files[i]),
            "md5Checksum": base64.b64encode(hashlib.md5(body).digest()).decode(),
        }
        for i, body in enumerate(bodies)
    ]
    summary |= {"itemCount": sum(map(len, files)), "outputFormat": "DYNAMODB_JSON"}
    return {
        "p/AWSDynamoDB/01/manifest-summary.json": json.dumps(summary).encode(),
        "p/AWSDynamoDB/01/manifest-files.json": format_ndjson(listed).encode(),
        **{entry["dataFileS3Key"]: body for entry, body in zip(listed, bodies, strict=True)},
    }
