"""KServe's own REST server: python kserve_runtime.py PORT MODELS.json"""

import json
import sys
from pathlib import Path

import kserve
from dense_network import predict
from kserve.protocol.dataplane import DataPlane
from kserve.protocol.model_repository_extension import ModelRepositoryExtension
from kserve.protocol.rest.server import RESTServer
from kserve.utils.numpy_codec import from_np_dtype


class Dense(kserve.Model):
    def __init__(self, name, model):
        super().__init__(name)
        self.model, self.ready = model, True

    def get_input_types(self):
        return self.model.get("inputs", [])

    def predict(self, payload, headers=None):
        name, values = predict(self.model, payload.inputs[0].as_numpy())
        output = kserve.InferOutput(name, list(values.shape), from_np_dtype(values.dtype), values)
        return kserve.InferResponse("1", self.name, [output], use_binary_outputs=payload.use_binary_outputs)


if __name__ == "__main__":
    models = kserve.ModelRepository()
    for name, model in json.loads(Path(sys.argv[2]).read_text()).items():
        models.update(Dense(name, model))
    # `kserve.ModelServer` listens on every interface, and has no setting for that.
    server = RESTServer(
        "kserve.model_server:app", DataPlane(models), ModelRepositoryExtension(models), int(sys.argv[1])
    )
    server.config.host = "127.0.0.1"
    server.run()
