#!/bin/sh
# Starts nginx in front of MLflow, which has no authentication of its own. The user is `tvmflow`.
# Usage: gateway.sh FOLDER LISTEN_ADDRESS MLFLOW_ADDRESS
set -eu
folder=$1 listen=$2 mlflow=$3
mkdir -p "$folder"
printf 'tvmflow:{PLAIN}%s\n' "$UI_PASSWORD" >"$folder/passwords"
cat >"$folder/nginx.conf" <<END
daemon off;
pid $folder/nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path $folder/body;
  proxy_temp_path $folder/proxy;
  fastcgi_temp_path $folder/fastcgi;
  uwsgi_temp_path $folder/uwsgi;
  scgi_temp_path $folder/scgi;
  server {
    listen $listen;
    # A bundle can be as large as its model.
    client_max_body_size 0;
    proxy_request_buffering off;
    proxy_http_version 1.1;
    proxy_set_header Host \$http_host;
    location = /health {
      proxy_pass http://$mlflow;
    }
    location / {
      auth_basic tvmflow;
      auth_basic_user_file $folder/passwords;
      proxy_pass http://$mlflow;
    }
  }
}
END
exec nginx -e stderr -c "$folder/nginx.conf"
