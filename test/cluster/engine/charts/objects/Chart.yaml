apiVersion: v2
name: objects
description: Makes a Helm release of whatever objects its values list.
version: 0.1.0
