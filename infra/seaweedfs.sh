#!/bin/sh
# Starts SeaweedFS with the bucket `tvmflow` and two keys: `tvmflow` for runs, `admin` for prune and source models.
# Usage: seaweedfs.sh FOLDER [OPTION OF `weed server`]...
set -eu
data=$1 infra=$(dirname "$0")
shift
case "$S3_SECRET$S3_ADMIN_SECRET" in
  *[!A-Za-z0-9+/=_-]*) echo "the S3 secrets may hold only letters, digits and +/=_-" >&2; exit 2 ;;
esac

# SeaweedFS would make this key an administrator.
unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY

# The policies are in Amazon's terms. SeaweedFS has names of its own for the steps of a multipart upload, and takes
# the prefix of a listing for its resource.
quoted() {
  sed -e 's|"s3:PutObject"|&, "s3:CreateMultipartUpload", "s3:UploadPart", "s3:CompleteMultipartUpload"|' \
    -e 's|"arn:aws:s3:::tvmflow"|&, "arn:aws:s3:::tvmflow/*"|' -e 's|"|\\"|g' "$infra/$1" | tr -d '\n'
}
umask 077
cat >"$data/identities.json" <<END
{
  "identities": [
    {"name": "tvmflow", "policyNames": ["runs"],
     "credentials": [{"accessKey": "tvmflow", "secretKey": "$S3_SECRET"}]},
    {"name": "admin", "policyNames": ["runs", "admin"],
     "credentials": [{"accessKey": "admin", "secretKey": "$S3_ADMIN_SECRET"}]}
  ],
  "policies": [
    {"name": "runs", "content": "$(quoted s3-policy.json)"},
    {"name": "admin", "content": "$(quoted s3-admin-policy.json)"}
  ]
}
END

# Neither key may create a bucket, so SeaweedFS's own shell does, once the server answers.
rm -f "$data/ready"
admin() { echo "$1" | weed shell -master="${MASTER_ADDRESS:-127.0.0.1:9333}" 2>&1; }
(
  until admin s3.bucket.list | grep -qw tvmflow; do
    admin "s3.bucket.create -name tvmflow" || true
    kill -0 $$ || exit
    sleep 1
  done
  touch "$data/ready"
) &

# The master, the volume server and the filer ask for no key, so they stay on loopback.
exec weed server -dir="$data" -ip=127.0.0.1 -ip.bind=127.0.0.1 \
  -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=1024 -volume.max=1000 \
  -s3 -s3.config="$data/identities.json" -s3.iam=false -s3.port.iceberg=0 "$@"
