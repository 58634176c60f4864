apiVersion: v2
name: mesh
description: The static webhook of a mesh's injector. As with Linkerd, each upgrade brings a new CA.
version: 1.0.0
