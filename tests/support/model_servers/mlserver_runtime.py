"""Runs inside MLServer's environment, which has TensorFlow but not stitchmark."""

import tensorflow as tf
from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.types import InferenceResponse


class SavedModelRuntime(MLModel):
    async def load(self):
        self.model = tf.saved_model.load(self.settings.parameters.uri)
        return True

    async def predict(self, payload):
        (images,) = payload.inputs
        batch = tf.constant(self.decode(images, default_codec=NumpyCodec))
        outputs = self.model.signatures["serving_default"](images=batch)
        return InferenceResponse(model_name=self.name, outputs=[encode(*item) for item in outputs.items()])


def encode(name, tensor):
    if tensor.dtype == tf.string:
        return StringCodec.encode_output(name, [text.decode() for text in tensor.numpy()], use_bytes=False)
    return NumpyCodec.encode_output(name, tensor.numpy())
