"""Runs inside MLServer."""

import numpy as np
from dense_network import predict
from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.types import InferenceResponse


class DenseRuntime(MLModel):
    async def predict(self, payload):
        (images,) = payload.inputs
        batch = self.decode(images, default_codec=NumpyCodec)
        batch = np.array(batch, object) if isinstance(batch, list) else batch
        name, values = predict(self.settings.parameters.extra, batch)
        if values.dtype == object:
            output = StringCodec.encode_output(name, values.tolist(), use_bytes=False)
        else:
            output = NumpyCodec.encode_output(name, values)
        return InferenceResponse(model_name=self.name, outputs=[output])
