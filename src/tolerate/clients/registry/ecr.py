"""A login to Amazon ECR, from the user's AWS credentials."""

import re

from tolerate.clients.registry.errors import UnknownError
from tolerate.clients.registry.login import Login

# The region must look like one: anyone can own the S3 bucket `123456789012.dkr.ecr.s3.amazonaws.com`.
_REGION = r"([a-z]{2,4}(?:-[a-z]+)+-[0-9]{1,2})"
_HOSTS = (
    re.compile(rf"[0-9]{{12}}\.dkr\.ecr(?:-fips)?\.{_REGION}\.amazonaws\.(?:com|com\.cn|eu)"),
    re.compile(rf"[0-9]{{12}}\.dkr-ecr(?:-fips)?\.{_REGION}\.on\.(?:aws|amazonwebservices\.com\.cn)"),
)


def ecr_region(registry: str) -> str | None:
    for host in _HOSTS:
        if match := host.fullmatch(registry):
            return match[1]
    return None


def ecr_login(registry: str, timeout: float, profile: str | None = None) -> Login | None:
    if not (region := ecr_region(registry)):
        return None
    try:
        import boto3
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise UnknownError("an ECR login needs: pip install 'kubectl-tolerate[eks]'") from None

    config = Config(connect_timeout=timeout, read_timeout=timeout, retries={"total_max_attempts": 1})
    try:
        client = boto3.Session(profile_name=profile, region_name=region).client("ecr", config=config)
        return Login.from_base64(client.get_authorization_token()["authorizationData"][0]["authorizationToken"])
    except ClientError:
        raise UnknownError(f"AWS refused ecr:GetAuthorizationToken in {region}") from None
    except (BotoCoreError, OSError, LookupError, ValueError) as error:
        raise UnknownError(f"AWS gave no ECR login in {region} ({type(error).__name__})") from None
